//! The history as a person thinks of it: prompts, attachments, answers, and calls with their results.

use harness_front::attach;
use harness_sdk::prelude::*;
use harness_seams::message::{Message, Part, Role, ToolCall};
use harness_seams::session::{Place, Session};
use harness_seams::tools::Offered;

use super::drop::NOTE;
use crate::text::gist;

const LABEL_WIDTH: usize = 54;

/// The history, as it was when it was read.
pub struct Past {
    pub messages: Vec<(Place, Message)>,
    pub revision: u64,
}

/// What can be dropped as one.
pub struct Item {
    /// From 1. A dropped item leaves a note, so the numbers hold until a compaction or a rewind.
    pub number: usize,
    pub label: String,
    pub tokens: u64,
    pub is_dropped: bool,
    /// The index of its message.
    pub message: usize,
    pub kind: Kind,
}

pub enum Kind {
    /// The part of a user's message that has this index.
    Part(usize),
    /// The model's text and reasoning.
    Words,
    /// The call with this id, and the index of its result's message.
    Call(String, Option<usize>),
}

impl Past {
    pub async fn read(session: &Session) -> Result<Self> {
        let (history, outline) = (session.history(()).await?, session.outline(()).await?);
        let messages = outline.into_iter().zip(history.messages.iter());
        let messages = messages.map(|(place, message)| Ok((place, message.parse()?)));
        Ok(Self { messages: messages.collect::<Result<_>>()?, revision: history.revision })
    }

    pub fn tokens(&self) -> u64 {
        self.messages.iter().map(|(place, _)| place.tokens).sum()
    }

    /// `tools` say which argument describes a call.
    pub fn items(&self, tools: &[Offered]) -> Vec<Item> {
        let mut items = Vec::new();
        for (at, (_, message)) in self.messages.iter().enumerate() {
            let mut add = |kind, label: String, parts: Vec<&Part>| {
                let (number, label) = (items.len() + 1, gist(&label, LABEL_WIDTH));
                let is_dropped = parts.last().is_some_and(|part| is_note(part));
                let tokens =
                    Message::new(message.role, Vec::from_iter(parts.into_iter().cloned())).tokens();
                items.push(Item { number, label, tokens, is_dropped, message: at, kind });
            };
            if message.role == Role::User {
                for (index, part) in message.parts.iter().enumerate() {
                    add(Kind::Part(index), said(message, part), vec![part]);
                }
            }
            if message.role != Role::Assistant {
                continue;
            }
            let is_words = |part: &&Part| matches!(part, Part::Text(_) | Part::Reasoning(_));
            let words = Vec::from_iter(message.parts.iter().filter(is_words));
            if !words.is_empty() {
                add(Kind::Words, answered(message), words);
            }
            for part in &message.parts {
                let Part::ToolCall(call) = part else { continue };
                let (place, result) = self.result(at, call).unzip();
                let parts = [part].into_iter().chain(result).collect();
                add(Kind::Call(call.id.clone(), place), called(call, tools), parts);
            }
        }
        items
    }

    /// The result of a call in the message at `asked`, with the index of its own message.
    fn result(&self, asked: usize, call: &ToolCall) -> Option<(usize, &Part)> {
        let later = self.messages.iter().map(|(_, message)| message).enumerate().skip(asked + 1);
        let answers = |part: &&Part| matches!(part, Part::ToolResult(it) if it.call_id == call.id);
        later
            .take_while(|(_, message)| message.role == Role::Tool)
            .find_map(|(at, message)| Some((at, message.parts.iter().find(answers)?)))
    }
}

fn is_note(part: &Part) -> bool {
    match part {
        Part::Text(text) => text.text.trim() == NOTE,
        Part::ToolResult(result) => result.text == NOTE,
        _ => false,
    }
}

fn said(message: &Message, part: &Part) -> String {
    let text = match part {
        Part::Media(media) if media.name.is_empty() => {
            return format!("file: {}", media.media_type);
        }
        _ if let Some(name) = attach::name(part) => return format!("file: {name}"),
        Part::Text(text) => text.text.trim_start(),
        _ => "",
    };
    let text = if message.shown.is_empty() { text } else { &message.shown };
    match message.source.as_str() {
        "" => format!("you: {text:.200}"),
        "compaction" => "summary of the earlier part".into(),
        source => format!("{source}: {text:.200}"),
    }
}

fn answered(message: &Message) -> String {
    match message.text().trim() {
        "" => "reasoning".into(),
        text => format!("answer: {text:.200}"),
    }
}

fn called(call: &ToolCall, tools: &[Offered]) -> String {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let tool = tools.iter().find(|tool| tool.name == call.name);
    let subject = tool.and_then(|tool| arguments[&tool.subject].as_str());
    let subject = subject.or_else(|| arguments.as_object()?.values().find_map(Value::as_str));
    format!("{} {:.200}", call.name, subject.unwrap_or_default())
}
