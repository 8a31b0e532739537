//! Prints the model's text.
//!
//! Whether its words are the answer, or only come before a tool call, is not known until they end.
//! A terminal gets them as they come; a pipe waits, and gets only the answer.

use std::io::{self, IsTerminal, Write};

use harness_sdk::command::printable;
use harness_seams::message::Message;

use crate::terminal::{aside, tell};

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Stdout,
    Stderr,
    Nowhere,
}

pub struct Words {
    /// Where they go as they come.
    live: Place,
    stdout_is_terminal: bool,
    /// What was printed of the current message.
    shown: String,
    is_mid_line: bool,
    /// The last whole message.
    last: String,
}

impl Words {
    pub fn new(always_stream: bool) -> Self {
        let stdout_is_terminal = io::stdout().is_terminal();
        let live = match (stdout_is_terminal || always_stream, io::stderr().is_terminal()) {
            (true, _) => Place::Stdout,
            (false, true) => Place::Stderr,
            (false, false) => Place::Nowhere,
        };
        Self {
            live,
            stdout_is_terminal,
            shown: String::new(),
            is_mid_line: false,
            last: String::new(),
        }
    }

    /// A retried answer starts again at offset 0. What it repeats is not printed twice.
    pub fn delta(&mut self, offset: usize, text: &str) -> io::Result<()> {
        // After a missed delta, the rest comes with the whole message.
        let Some(seen) = self.shown.get(offset..).filter(|_| self.live != Place::Nowhere) else {
            return Ok(());
        };
        if seen.starts_with(text) {
            return Ok(());
        }
        if let Some(new) = text.strip_prefix(seen) {
            self.shown += new;
            return self.write(self.live, new);
        }
        let whole = format!("{}{text}", &self.shown[..offset]);
        self.start_again()?;
        self.delta(0, &whole)
    }

    pub fn message(&mut self, message: &Message) -> io::Result<()> {
        let text = message.text();
        if !text.starts_with(&self.shown) {
            self.start_again()?;
        }
        let is_remark = message.calls().next().is_some();
        let place =
            if self.live == Place::Nowhere && is_remark { Place::Stderr } else { self.live };
        let shown = std::mem::take(&mut self.shown);
        self.write(place, &text[shown.len()..])?;
        self.last = text;
        self.end_line(place)
    }

    /// Lets a line on standard error begin at the margin, if that is where the words went too.
    pub fn make_way(&mut self) {
        if self.is_mid_line
            && io::stderr().is_terminal()
            && (self.stdout_is_terminal || self.live == Place::Stderr)
        {
            tell("\n");
            self.is_mid_line = false;
        }
    }

    /// Sees to it that standard output ends with `answer`.
    pub fn finish(&mut self, answer: &str) -> io::Result<()> {
        self.end_line(self.live)?;
        if self.live != Place::Stdout || self.last != answer {
            self.write(Place::Stdout, answer)?;
        }
        self.end_line(Place::Stdout)
    }

    fn start_again(&mut self) -> io::Result<()> {
        self.end_line(self.live)?;
        self.shown.clear();
        aside("the text above broke off; this is the new answer");
        Ok(())
    }

    fn write(&mut self, place: Place, text: &str) -> io::Result<()> {
        if text.is_empty() || place == Place::Nowhere {
            return Ok(());
        }
        self.is_mid_line = !text.ends_with('\n');
        if place == Place::Stderr {
            tell(&text.replace("\r\n", "\n"));
            return Ok(());
        }
        let mut out = io::stdout().lock();
        if self.stdout_is_terminal {
            out.write_all(printable(&text.replace("\r\n", "\n")).as_bytes())?;
        } else {
            out.write_all(text.as_bytes())?;
        }
        out.flush()
    }

    fn end_line(&mut self, place: Place) -> io::Result<()> {
        if self.is_mid_line { self.write(place, "\n") } else { Ok(()) }
    }
}
