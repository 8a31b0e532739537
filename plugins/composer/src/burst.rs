//! Tells typing from a paste that came without marks.

use std::time::Duration;

use crate::input::{Input, Key};
use crate::text::with_unix_line_ends;

/// Nobody types this many bytes between two reads.
const LONG: usize = 256;
/// How long to wait for the next part of a paste.
const BETWEEN_PARTS: Duration = Duration::from_millis(50);
/// How long to wait to see whether a line and its Enter are the start of one.
const IN_DOUBT: Duration = Duration::from_millis(10);
const SEPARATORS: [char; 3] = ['\r', '\n', '\t'];

/// Characters, tabs and line ends that came together.
#[derive(Default)]
pub struct Burst(String);

impl Burst {
    pub fn push(&mut self, character: char) {
        self.0.push(character);
    }

    /// How long to wait for more, if it is more than keys that a person pressed.
    pub fn patience(&self) -> Option<Duration> {
        if self.0.len() >= LONG || self.is_paste() {
            return Some(BETWEEN_PARTS);
        }
        (!self.body().is_empty() && self.0.ends_with(SEPARATORS)).then_some(IN_DOUBT)
    }

    pub fn flush(&mut self, inputs: &mut Vec<Input>) {
        let pasted = match self.body().len() {
            _ if self.is_paste() => self.0.len(),
            length @ LONG.. => length,
            _ => 0,
        };
        self.flush_with(pasted, inputs);
    }

    pub fn flush_as_paste(&mut self, inputs: &mut Vec<Input>) {
        self.flush_with(self.0.len(), inputs);
    }

    /// The first `pasted` bytes are a paste, and the rest are keys.
    fn flush_with(&mut self, pasted: usize, inputs: &mut Vec<Input>) {
        let (paste, typed) = self.0.split_at(pasted);
        if !paste.is_empty() {
            inputs.push(Input::Paste(with_unix_line_ends(paste)));
        }
        inputs.extend(typed.replace("\r\n", "\r").chars().map(|character| {
            Input::Key(match character {
                '\r' => Key::Enter,
                '\n' => Key::Newline,
                '\t' => Key::Tab,
                _ => Key::Char(character),
            })
        }));
        *self = Self::default();
    }

    fn body(&self) -> &str {
        self.0.trim_end_matches(SEPARATORS)
    }

    /// A paste has one kind of line end, so `one\ntwo\r` is Ctrl-J and then Enter.
    fn is_paste(&self) -> bool {
        let body = self.body();
        body.contains(['\r', '\t']) || (body.contains('\n') && !self.0.contains('\r'))
    }
}
