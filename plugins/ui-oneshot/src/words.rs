//! Prints the model's text.
//!
//! Whether its words are the answer, or only come before a tool call, is not known until they end.
//! A terminal gets them as they come; a pipe waits, and gets only the answer.

use std::io::{self, IsTerminal, Write};

use harness_front::said::{Advance, BROKE_OFF, Said};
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
    shown: Said,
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
            shown: Said::default(),
            is_mid_line: false,
            last: String::new(),
        }
    }

    pub fn delta(&mut self, offset: usize, text: &str) -> io::Result<()> {
        if self.live == Place::Nowhere {
            return Ok(());
        }
        let mut shown = std::mem::take(&mut self.shown);
        let written = self.advance(self.live, shown.delta(offset, text));
        self.shown = shown;
        written
    }

    pub fn message(&mut self, message: &Message) -> io::Result<()> {
        let (text, is_remark) = (message.text(), message.calls().next().is_some());
        let place =
            if self.live == Place::Nowhere && is_remark { Place::Stderr } else { self.live };
        let mut shown = std::mem::take(&mut self.shown);
        self.advance(place, shown.whole(&text))?;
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

    fn advance(&mut self, place: Place, advance: Advance<'_>) -> io::Result<()> {
        match advance {
            Advance::More(text) => self.write(place, text),
            Advance::Anew(text) => {
                self.end_line(self.live)?;
                aside(BROKE_OFF);
                self.write(place, text)
            }
        }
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
