//! `--json`: the session's events as they happen, between a `start` and a `result` line.

use std::io::{self, Write};

use harness_sdk::prelude::*;
use harness_seams::session::events::{ToolOutput, UsageRecorded};
use harness_seams::session::{Event, EventData};

use crate::screen::{Ending, View};

/// Changes only if a reader of the last version would misread this one.
const VERSION: u32 = 1;

#[derive(Default)]
pub struct JsonView {
    /// The last `usage/recorded` event, whose totals include summary requests.
    recorded: Option<UsageRecorded>,
}

impl View for JsonView {
    fn begin(&mut self, session: &str) -> io::Result<()> {
        write(&json!({ "type": "start", "version": VERSION, "session_id": session }))
    }

    fn show(&mut self, lines: &[Blob]) -> io::Result<()> {
        #[derive(Deserialize)]
        struct Typed {
            r#type: String,
        }
        let mut pieces: Vec<&[u8]> = Vec::new();
        for line in lines {
            match line.parse::<Typed>().map(|typed| typed.r#type).as_deref() {
                // A running call's output may hold secrets, and these lines are often kept.
                Ok(ToolOutput::TYPE) => continue,
                Ok(UsageRecorded::TYPE) => {
                    let recorded = line.parse::<Event>().ok().and_then(|event| event.get());
                    self.recorded = recorded.or(self.recorded.take());
                }
                _ => {}
            }
            pieces.extend([&line[..], b"\n"]);
        }
        io::stdout().write_all(&pieces.concat())
    }

    fn end(&mut self, ending: &Ending) -> io::Result<()> {
        let Ending { session, outcome, .. } = ending;
        crate::text::explain(ending);
        let turn = self.recorded.as_ref().map(|recorded| recorded.turn);
        write(&json!({
            "type": "result",
            "version": VERSION,
            "session_id": session,
            "status": outcome.status,
            "answer": outcome.answer,
            "steps": outcome.steps,
            "usage": turn.map_or(outcome.usage, |turn| turn.usage),
            "cost": turn.and_then(|turn| turn.cost),
            "denied": outcome.denied,
            "error": outcome.error,
        }))
    }
}

pub fn write(line: &Value) -> io::Result<()> {
    io::stdout().write_all(format!("{line}\n").as_bytes())
}
