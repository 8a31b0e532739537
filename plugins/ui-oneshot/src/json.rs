//! `--json`: the session's events as they happen, between a `start` and a `result` line.

use std::io::{self, Write};

use harness_sdk::prelude::*;
use harness_seams::agent::Outcome;

use crate::View;

/// Changes only if a reader of the last version would misread this one.
const VERSION: u32 = 1;

pub struct JsonView;

impl View for JsonView {
    fn begin(&mut self, session: &str) -> io::Result<()> {
        write(&json!({ "type": "start", "version": VERSION, "session_id": session }))
    }

    fn show(&mut self, lines: &[Blob]) -> io::Result<()> {
        let pieces: Vec<&[u8]> = lines.iter().flat_map(|line| [&line[..], b"\n"]).collect();
        io::stdout().write_all(&pieces.concat())
    }

    fn end(&mut self, session: Option<&str>, outcome: &Outcome) -> io::Result<()> {
        crate::text::explain(session, outcome);
        write(&json!({
            "type": "result",
            "version": VERSION,
            "session_id": session,
            "status": outcome.status,
            "answer": outcome.answer,
            "steps": outcome.steps,
            "usage": outcome.usage,
            "cost": null,
            "denied": outcome.denied,
            "error": outcome.error,
        }))
    }
}

fn write(line: &Value) -> io::Result<()> {
    io::stdout().write_all(format!("{line}\n").as_bytes())
}
