//! Says how today's request differs from the logged one.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use harness_sdk::BlobId;
use harness_sdk::prelude::*;
use harness_seams::llm::Request;
use harness_seams::message::Message;
use similar::{ChangeTag, TextDiff};

use crate::history::History;
use crate::script::Asked;

const MAX_LINES: usize = 20;
const LINE_CHARACTERS: usize = 160;
/// How much of a long line is shown before the first character that differs.
const LEAD_CHARACTERS: usize = 40;

#[derive(Default)]
pub struct Comparer {
    pub history: History,
    /// Calls that a cancel or a crash cut off. A replay takes them through the pipeline, which
    /// may refuse them in other words.
    pub interrupted: HashSet<String>,
    /// Today's last request, so that each message is parsed once.
    parsed: HashMap<BlobId, Message>,
}

impl Comparer {
    pub fn difference(&mut self, logged: &Asked, today: &Request) -> Result<Option<String>> {
        let system = json!(String::from_utf8_lossy(&today.header.system));
        match (logged, today.purpose.as_str()) {
            (Asked::Step(header, changes), "") => {
                let Some(header) = header else { return self.messages(*changes, today) };
                let parts = [
                    ("the route", json!(header.route), json!(today.header.route)),
                    ("the system prompt", json!(header.system), system),
                    ("the tools", header.tools.clone(), today.header.tools.parse()?),
                    (
                        "the output schema",
                        header.output_schema.clone(),
                        today.header.output_schema.clone(),
                    ),
                ];
                match parts.iter().find_map(|(name, old, new)| diff(name, old, new)) {
                    None => self.messages(*changes, today),
                    found => Ok(found),
                }
            }
            (Asked::Summary { system: old, prompt }, "summary") => {
                let texts = today.messages.iter().map(|blob| Ok(blob.parse::<Message>()?.text()));
                let asked = json!(texts.collect::<Result<String>>()?);
                Ok(diff("the summary's system prompt", &json!(old), &system)
                    .or_else(|| diff("the summary's prompt", &json!(prompt), &asked)))
            }
            (Asked::Summary { .. }, _) => {
                Ok(Some("the log asks for a summary here, and today's plugins do not".into()))
            }
            (_, purpose) => Ok(Some(format!("today's plugins make a `{purpose}` request first"))),
        }
    }

    fn messages(&mut self, changes: usize, today: &Request) -> Result<Option<String>> {
        let mut known = std::mem::take(&mut self.parsed);
        for blob in today.messages.iter() {
            self.parsed
                .insert(blob.id(), known.remove(&blob.id()).map_or_else(|| blob.parse(), Ok)?);
        }
        let logged = self.history.after(changes);
        let interrupted = |message: Option<&Message>| {
            let id = &message?.results().next()?.call_id;
            self.interrupted.get(id)
        };
        Ok((0..logged.len().max(today.messages.len())).find_map(|index| {
            let old = logged.get(index).map(|(_, message)| *message);
            let new = today.messages.get(index).and_then(|blob| self.parsed.get(&blob.id()));
            if old == new || interrupted(old).is_some_and(|id| Some(id) == interrupted(new)) {
                return None;
            }
            diff(&format!("message {}", index + 1), &json!(old), &json!(new))
        }))
    }
}

fn diff(name: &str, old: &Value, new: &Value) -> Option<String> {
    if old == new {
        return None;
    }
    let text = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => format!("{text}\n"),
        other => format!("{other:#}\n"),
    };
    let (old, new) = (text(old), text(new));
    let lines = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&old, &new);
    let changed: Vec<_> =
        lines.iter_all_changes().filter(|change| change.tag() != ChangeTag::Equal).collect();
    let first = |tag| changed.iter().find(|change| change.tag() == tag).map(|line| line.value());
    let shared = first(ChangeTag::Delete).zip(first(ChangeTag::Insert)).map_or(0, |(old, new)| {
        old.chars().zip(new.chars()).take_while(|(old, new)| old == new).count()
    });
    let mut out = format!("in {name} (- logged, + today)");
    for change in changed.iter().take(MAX_LINES) {
        out += &format!("\n{} {}", change.tag(), excerpt(change.value(), shared));
    }
    if changed.len() > MAX_LINES {
        out += &format!("\nand {} more lines", changed.len() - MAX_LINES);
    }
    Some(out)
}

/// A long line is shown from a little before character number `at`.
fn excerpt(line: &str, at: usize) -> String {
    let line = line.trim_end_matches('\n');
    let length = line.chars().count();
    let skip = at.saturating_sub(LEAD_CHARACTERS).min(length.saturating_sub(LINE_CHARACTERS));
    let shown: String = line.chars().skip(skip).take(LINE_CHARACTERS).collect();
    let dots = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{shown}{}", dots(skip > 0), dots(skip + LINE_CHARACTERS < length))
}
