//! The turn as text: the answer on standard output, and all else on standard error.
//!
//! Whether the model's words are the answer, or only come before a tool call, is not known until
//! they end. A terminal gets them as they come; a pipe waits, and gets only the answer.

use std::io::{self, IsTerminal, Write};

use harness_sdk::command::printable;
use harness_sdk::prelude::*;
use harness_seams::agent::{Outcome, TurnStatus};
use harness_seams::message::Message;
use harness_seams::session::Event;
use harness_seams::session::events::{AssistantDelta, AssistantMessage, ToolCalled, ToolFinished};
use harness_seams::tools::Status;

use crate::View;
use crate::terminal::{aside, tell};

const MAX_ASIDE_CHARACTERS: usize = 160;

/// Where the model's words go as they come.
#[derive(Clone, Copy, PartialEq)]
enum Live {
    Stdout,
    Stderr,
    Nowhere,
}

pub struct TextView {
    live: Live,
    stdout_is_terminal: bool,
    /// How many bytes of the current message were shown.
    shown: usize,
    is_mid_line: bool,
    /// The last whole message that was shown.
    last: String,
}

impl TextView {
    pub fn new(always_stream: bool) -> Self {
        let stdout_is_terminal = io::stdout().is_terminal();
        let live = match (stdout_is_terminal || always_stream, io::stderr().is_terminal()) {
            (true, _) => Live::Stdout,
            (false, true) => Live::Stderr,
            (false, false) => Live::Nowhere,
        };
        Self { live, stdout_is_terminal, shown: 0, is_mid_line: false, last: String::new() }
    }

    fn event(&mut self, event: &Event) -> io::Result<()> {
        if let Some(delta) = event.get::<AssistantDelta>() {
            // After a missed delta, the rest comes with the whole message.
            if self.live != Live::Nowhere && !delta.reasoning && delta.offset == self.shown {
                self.shown += delta.text.len();
                self.write(self.live, &delta.text)?;
            }
        } else if let (Some(_), Some(message)) = (event.get::<AssistantMessage>(), &event.message) {
            self.message(message)?;
        } else if let Some(call) = event.get::<ToolCalled>() {
            aside(shorten(&format!("> {} {}", call.name, call.subject)).trim_end());
        } else if let (Some(finished), Some(message)) =
            (event.get::<ToolFinished>(), &event.message)
        {
            let text = message.results().next().map_or("", |result| result.text.trim());
            // A failure's cause is at its end if it ran, and at its start if it did not.
            let line = match finished.status {
                Status::Ok => None,
                Status::Error if finished.details.get("exit_code").is_some() => text.lines().last(),
                _ => text.lines().next(),
            };
            line.inspect(|line| aside(&format!("  {}", shorten(line))));
        }
        Ok(())
    }

    fn message(&mut self, message: &Message) -> io::Result<()> {
        self.last = message.text();
        let rest = self.last.get(std::mem::take(&mut self.shown)..).unwrap_or_default().to_owned();
        let is_remark = message.calls().next().is_some();
        let place = if self.live == Live::Nowhere && is_remark { Live::Stderr } else { self.live };
        self.write(place, &rest)?;
        self.end_line(place)
    }

    fn write(&mut self, place: Live, text: &str) -> io::Result<()> {
        if text.is_empty() || place == Live::Nowhere {
            return Ok(());
        }
        self.is_mid_line = !text.ends_with('\n');
        if place == Live::Stderr {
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

    fn end_line(&mut self, place: Live) -> io::Result<()> {
        if self.is_mid_line { self.write(place, "\n") } else { Ok(()) }
    }
}

impl View for TextView {
    fn begin(&mut self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn show(&mut self, lines: &[Blob]) -> io::Result<()> {
        lines.iter().filter_map(|line| line.parse().ok()).try_for_each(|event| self.event(&event))
    }

    fn end(&mut self, session: Option<&str>, outcome: &Outcome) -> io::Result<()> {
        self.end_line(self.live)?;
        if self.live != Live::Stdout || self.last != outcome.answer {
            self.write(Live::Stdout, &outcome.answer)?;
            self.end_line(Live::Stdout)?;
        }
        explain(session, outcome);
        Ok(())
    }
}

/// Says why a turn did not complete, and how to go on.
pub fn explain(session: Option<&str>, outcome: &Outcome) {
    match (&outcome.error, outcome.status) {
        (_, TurnStatus::Completed) => return,
        (Some(error), TurnStatus::Limit) => tell(&format!("{error}\n")),
        (Some(error), _) => tell(&format!("error: {error}\n")),
        (None, _) => tell("interrupted\n"),
    }
    if let (Some(id), TurnStatus::Limit | TurnStatus::Cancelled) = (session, outcome.status) {
        tell(&format!(
            "  to go on, run it again with `--continue \"go on\"`, or later `--resume {id}`\n"
        ));
    }
}

/// The first line, and no more than fits a couple of screen lines.
fn shorten(text: &str) -> String {
    let start: String =
        text.chars().take_while(|each| *each != '\n').take(MAX_ASIDE_CHARACTERS).collect();
    if start.len() < text.len() { start + " …" } else { start }
}
