//! What a job has written since it was last read, in bounded memory.

use super::screen::Screen;
use crate::capture::Capture;
use crate::plain::Plain;

/// An unfinished line up to this long is given again with its end, so that masks match it whole.
const LONGEST_REPEAT: usize = 4096;

#[derive(Default)]
pub struct Unread {
    /// While a job on a terminal runs.
    pub screen: Option<Box<Screen>>,
    bytes: Capture,
    is_fresh: bool,
}

impl Unread {
    pub fn new(has_terminal: bool) -> Self {
        Self { screen: has_terminal.then(|| Box::new(Screen::new())), ..Self::default() }
    }

    /// Gives what the terminal answers.
    pub fn push(&mut self, bytes: harness_sdk::Blob) -> String {
        self.is_fresh = true;
        match &mut self.screen {
            Some(screen) => return screen.push(&bytes),
            None => self.bytes.push(bytes),
        }
        String::new()
    }

    /// Keeps only the text of the screen, which is far smaller.
    pub fn close(&mut self) {
        if let Some(mut screen) = self.screen.take() {
            self.bytes.push(screen.unread().into_bytes().into());
        }
    }

    pub fn is_fresh(&self) -> bool {
        self.is_fresh
    }

    pub fn contains(&mut self, text: &str) -> bool {
        let plain = |bytes: &[u8]| Plain::of(bytes).lines.join("\n") + "\n";
        self.is_fresh
            && match &mut self.screen {
                Some(screen) => screen.unread().contains(text.trim_end()),
                None => plain(&[self.bytes.head(), &self.bytes.tail()].concat()).contains(text),
            }
    }

    pub fn take(&mut self) -> Capture {
        let (mut taken, is_fresh) = (Capture::default(), std::mem::take(&mut self.is_fresh));
        match &mut self.screen {
            Some(screen) if is_fresh || screen.is_full() => {
                taken.push(screen.unread().into_bytes().into());
                screen.mark_read();
            }
            None if is_fresh => {
                taken = std::mem::take(&mut self.bytes);
                let held = [taken.head(), &taken.tail()].concat();
                let line = held.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
                if line.len() <= LONGEST_REPEAT {
                    self.bytes.push(line.to_vec().into());
                }
            }
            _ => {}
        }
        taken
    }
}
