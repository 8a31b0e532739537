//! A log as a sequence of blocks, which each format then writes in its own way.

use harness_sdk::command::printable;
use harness_sdk::prelude::*;
use harness_seams::message::{Media, Message, Part, Role};
use harness_seams::session::Event;
use harness_seams::session::events::{
    AssistantMessage, RequestError, RequestHeader, SessionStart, Spent, StepEnd, StepStart,
    ToolFinished, TurnEnd, TurnStart, UsageRecorded, WorkspaceChanged,
};

use crate::approvals::Approvals;
use crate::spending::Spending;

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// No text in a block can steer a terminal, and all but a `body` is one line.
pub enum Block {
    Title(String),
    Heading(String),
    Note(String),
    Passage {
        voice: Voice,
        label: String,
        body: String,
    },
    /// The URL holds nothing but an allowed type and base64.
    Image {
        label: String,
        url: String,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Voice {
    User,
    Model,
    /// Prompts, reasoning, calls and results, which a reader may skim.
    Detail,
}

#[derive(Default)]
pub struct Transcript {
    blocks: Vec<Block>,
    approvals: Approvals,
    seq: u64,
    step: u32,
    turn: u64,
    /// Of the step, the turn and the session.
    spent: [Spending; 3],
    /// What an answer says it used. It counts only if the step has no record of its own.
    reported: Option<Spent>,
    is_recorded: bool,
}

impl Transcript {
    pub fn add(&mut self, event: Event) {
        let missing = event.seq.saturating_sub(std::mem::replace(&mut self.seq, event.seq) + 1);
        if missing > 0 {
            self.note(format!("the log is damaged here: {missing} of its events are lost"));
        }
        if let Some(start) = event.get::<SessionStart>() {
            self.blocks.push(Block::Title(line(&format!("Session {}", start.id))));
            self.note(format!("workspace: {}", start.workspace));
            if !start.parent.is_empty() {
                self.note(format!("fork of {}", start.parent));
            }
        } else if let Some(moved) = event.get::<WorkspaceChanged>() {
            self.note(format!("workspace: {}", moved.workspace));
        } else if let Some(start) = event.get::<TurnStart>() {
            self.end_turn("has no end");
            self.turn = start.turn;
            self.blocks.push(Block::Heading(format!("Turn {}", start.turn)));
        } else if let Some(end) = event.get::<TurnEnd>() {
            let status = event.data["status"].as_str().unwrap_or_default();
            let why = end.error.map(|error| format!(" ({})", error.message)).unwrap_or_default();
            self.end_turn(&format!("ended: {status}{why}"));
        } else if let Some(start) = event.get::<StepStart>() {
            self.end_step();
            self.step = start.step;
        } else if event.get::<StepEnd>().is_some() {
            self.end_step();
        } else if let Some(header) = event.get::<RequestHeader>() {
            self.header(&header);
        } else if let Some(failed) = event.get::<RequestError>() {
            self.note(format!("the request failed: {}", failed.error.message));
        } else if let Some(note) = self.approvals.note(&event) {
            self.note(note);
        } else if let Some(recorded) = event.get::<UsageRecorded>() {
            self.is_recorded |= recorded.purpose.is_empty();
            self.spend(recorded.request);
        } else if let Some(answered) = event.get::<AssistantMessage>() {
            self.reported = Some(Spent::new(answered.usage.unwrap_or_default(), None));
        }
        if event.kind == "rewind/end" {
            self.note(event.data["summary"].as_str().unwrap_or_default().into());
        } else if let Some(seq) = event.restores {
            self.note(format!("the conversation goes back to event {seq}"));
        }
        // A pruned result is already there in full.
        if let Some(message) = event.message.as_ref().filter(|_| event.kind != "compaction/prune") {
            self.message(&event, message);
        }
    }

    pub fn finish(mut self) -> Result<Vec<Block>> {
        if self.blocks.is_empty() {
            return Err(Error::failed("this is not a session log: it has no readable event"));
        }
        self.end_turn("has not ended");
        self.blocks.push(Block::Heading("Total".into()));
        self.note(format!("session: {}", self.spent[2]));
        Ok(self.blocks)
    }

    fn header(&mut self, header: &RequestHeader) {
        let RequestHeader { route, changed, .. } = header;
        let why = if changed.is_empty() { "" } else { "; changed: " };
        self.note(format!(
            "model: {} at {}{why}{}",
            route.model,
            route.provider,
            changed.join(", ")
        ));
        if header.epoch == 1 || changed.iter().any(|part| part == "system") {
            self.passage(Voice::Detail, "System prompt", &header.system);
        }
    }

    fn message(&mut self, event: &Event, message: &Message) {
        let (voice, speaker) = match (message.role, message.source.as_str()) {
            (Role::Assistant, _) => (Voice::Model, "Assistant".into()),
            (_, "") => (Voice::User, "User".into()),
            (_, source) => (Voice::Detail, format!("Added by {source}")),
        };
        for part in &message.parts {
            match part {
                Part::Text(text) => self.passage(voice, &speaker, &text.text),
                Part::Reasoning(text) => self.passage(Voice::Detail, "Reasoning", &text.text),
                Part::Media(media) => self.media(media),
                Part::ToolCall(call) => {
                    let sent = call.defect.as_ref().map_or(&call.arguments, |bad| &bad.received);
                    self.passage(Voice::Detail, &format!("Call {}", call.name), sent);
                }
                Part::ToolResult(result) => {
                    let label = event.get::<ToolFinished>().map_or("Result".into(), |finished| {
                        let status = event.data["status"].as_str().unwrap_or_default();
                        format!("Result of {} ({status})", finished.name)
                    });
                    let text = if result.text.is_empty() { "(empty)" } else { &result.text };
                    self.passage(Voice::Detail, &label, text);
                    result.media.iter().for_each(|media| self.media(media));
                }
                _ => self.note("a part that this version cannot show".into()),
            }
        }
    }

    fn media(&mut self, Media { media_type, data, name, .. }: &Media) {
        let label = line(&format!("attached: {name} ({media_type}, {} bytes)", data.len() / 4 * 3));
        let is_base64 = data.bytes().all(|b| b.is_ascii_alphanumeric() || b"+/=".contains(&b));
        self.blocks.push(if is_base64 && IMAGE_TYPES.contains(&media_type.as_str()) {
            Block::Image { label, url: format!("data:{media_type};base64,{data}") }
        } else {
            Block::Note(label)
        });
    }

    fn end_step(&mut self) {
        let is_recorded = std::mem::take(&mut self.is_recorded);
        if let Some(reported) = self.reported.take().filter(|_| !is_recorded) {
            self.spend(reported);
        }
        let spent = std::mem::take(&mut self.spent[0]);
        if spent.requests > 0 {
            self.note(format!("step {}: {spent}", self.step));
        }
    }

    fn end_turn(&mut self, how: &str) {
        self.end_step();
        let (turn, spent) = (std::mem::take(&mut self.turn), std::mem::take(&mut self.spent[1]));
        if turn > 0 {
            self.note(format!("turn {turn} {how}; {spent}"));
        }
    }

    fn spend(&mut self, spent: Spent) {
        self.spent.iter_mut().for_each(|total| total.add(spent));
    }

    fn note(&mut self, text: String) {
        self.blocks.push(Block::Note(line(&text)));
    }

    fn passage(&mut self, voice: Voice, label: &str, body: &str) {
        if !body.is_empty() {
            let body = printable(body.replace("\r\n", "\n").trim_end_matches('\n')).into_owned();
            self.blocks.push(Block::Passage { voice, label: line(label), body });
        }
    }
}

fn line(text: &str) -> String {
    printable(&text.replace(['\n', '\t'], " ")).into_owned()
}
