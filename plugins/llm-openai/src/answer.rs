//! Builds the model's answer from its chunks.

use harness_sdk::prelude::*;
use harness_seams::llm::{Completion, Event, Stop, Usage, error};
use harness_seams::message::{Message, Origin, Part, Role, Text};
use serde_json::value::RawValue;

use crate::body::Prompt;
use crate::calls::Calls;
use crate::chunk::{self, Choice, Chunk, ContentPart, Delta, Leaf, filled, parsed, word};
use crate::failure;
use crate::fragments::Fragments;
use crate::peer::Peer;

/// The most that an answer, or one event of it, may hold.
pub(crate) const MAX_BYTES: usize = 32 << 20;
const MAX_CALLS: usize = 1024;

pub(crate) struct Answer {
    pub peer: Peer,
    origin: Origin,
    prompt: Prompt,
    text: Fragments,
    reasoning: Fragments,
    /// The name that the reasoning came by, and goes back by.
    reasoning_field: Option<&'static str>,
    reasoning_details: Vec<Value>,
    calls: Calls,
    refused: bool,
    finish_reason: Option<String>,
    usage: Option<Usage>,
    size: usize,
}

impl Answer {
    pub fn new(peer: Peer, origin: Origin, prompt: Prompt) -> Self {
        Self {
            peer,
            origin,
            prompt,
            text: Fragments::default(),
            reasoning: Fragments::default(),
            reasoning_field: None,
            reasoning_details: Vec::new(),
            calls: Calls::default(),
            refused: false,
            finish_reason: None,
            usage: None,
            size: 0,
        }
    }

    /// Whether the terminal marker has come. The usage may still follow.
    pub fn is_finished(&self) -> bool {
        self.finish_reason.is_some()
    }

    /// Takes in `chunk`, which was read from `json`. A `whole` one is all that there will be.
    pub fn push(&mut self, chunk: &Chunk<'_>, json: &str, whole: bool) -> Result<()> {
        let choice = chunk.choices.as_deref().and_then(<[_]>::first);
        let groq = chunk.x_groq.as_ref();
        let errors = [chunk.error, choice.and_then(|it| it.error), groq.and_then(|it| it.error)];
        let is_error = |leaf: &RawValue| !matches!(leaf.get(), "{}" | "\"\"" | "false");
        let is_flat_error = chunk.choices.is_none() && filled(chunk.message).is_some();
        if is_flat_error || errors.into_iter().flatten().any(is_error) {
            return Err(failure::reported(&self.peer, json));
        }
        let usages = [chunk.usage, choice.and_then(|it| it.usage), groq.and_then(|it| it.usage)];
        self.usage = usages.into_iter().find_map(chunk::usage).or(self.usage);
        choice.map_or(Ok(()), |choice| self.push_choice(choice, whole))
    }

    fn push_choice(&mut self, choice: &Choice<'_>, whole: bool) -> Result<()> {
        let message = choice.message.as_deref();
        // In a stream, a `message` may repeat what the deltas said.
        let message = message.filter(|_| whole || (choice.delta.is_none() && self.size == 0));
        if let Some(delta) = message.or(choice.delta.as_ref()) {
            self.push_delta(delta, message.is_some())?;
        }
        match word(choice.finish_reason) {
            reason if matches!(reason.as_str(), "error" | "network_error") => {
                return Err(failure::reported(&self.peer, &format!("it ended with `{reason}`")));
            }
            reason if reason.is_empty() && !(whole && message.is_some()) => {}
            // A later `stop` must not hide a cut.
            _ if matches!(self.finish_reason.as_deref(), Some("length" | "content_filter")) => {}
            reason => self.finish_reason = Some(reason),
        }
        Ok(())
    }

    fn push_delta(&mut self, delta: &Delta<'_>, whole: bool) -> Result<()> {
        if let Some((field, more)) = delta.reasoning() {
            self.reasoning_field.get_or_insert(field);
            self.size += self.reasoning.push(more);
        }
        if let Some(details) = delta.reasoning_details {
            self.push_details(details);
        }
        self.push_content(delta.content);
        if let Some(more) = filled(delta.refusal) {
            self.refused = true;
            self.size += self.text.push(more);
        }
        for call in delta.tool_calls.iter().flatten().flatten() {
            self.size += self.calls.push(call, whole);
            if self.calls.count() > MAX_CALLS {
                return Err(self.too_large(&format!("{MAX_CALLS} tool calls")));
            }
        }
        self.check_size(self.size)
    }

    fn push_content(&mut self, content: Leaf<'_>) {
        if let Some(more) = filled(content) {
            self.size += self.text.push(more);
        }
        for part in parts(content) {
            self.size += filled(part.text).map_or(0, |more| self.text.push(more));
            let inner = parts(part.thinking).into_iter().map(|inner| inner.text);
            for more in inner.chain([part.thinking]).filter_map(filled) {
                self.size += self.reasoning.push(more);
            }
        }
    }

    /// A detail's text comes in many items, which go back as one.
    fn push_details(&mut self, details: &RawValue) {
        self.size += details.get().len();
        let Value::Array(details) = parsed(Some(details)) else { return };
        for detail in details {
            let continued = self.reasoning_details.last_mut().filter(|last| {
                let same = |field| last[field] == detail[field];
                let is_text =
                    last["type"] == "reasoning.text" || last["type"] == "reasoning.summary";
                is_text && same("type") && same("index")
            });
            match (continued, detail) {
                (Some(last), Value::Object(more)) => {
                    for (field, more) in more {
                        let joins = matches!(field.as_str(), "text" | "summary");
                        match (&mut last[field], more) {
                            (Value::String(text), Value::String(more)) if joins => *text += &more,
                            (own, more) if own.is_null() || *own == "" => *own = more,
                            _ => {}
                        }
                    }
                }
                (_, detail) => self.reasoning_details.push(detail),
            }
        }
    }

    pub fn check_size(&self, bytes: usize) -> Result<()> {
        match bytes {
            ..=MAX_BYTES => Ok(()),
            _ => Err(self.too_large(&format!("{} MiB", MAX_BYTES >> 20))),
        }
    }

    fn too_large(&self, limit: &str) -> Error {
        self.peer
            .error(error::PROVIDER, format!("the model's answer has more than {limit}"))
            .remedy("the model may be repeating itself: set `llm.max_output_tokens`")
    }

    /// The reasoning and text that came since the last time.
    pub fn fresh(&mut self) -> impl Iterator<Item = Event> + use<> {
        let reasoning = self.reasoning.fresh().map(|more| Event::Reasoning(Text::new(more)));
        reasoning.into_iter().chain(self.text.fresh().map(|more| Event::Text(Text::new(more))))
    }

    pub fn finish(self) -> Result<Completion> {
        let Some(reason) = self.finish_reason else { return Err(failure::truncated(&self.peer)) };
        let (stop, cut) = match reason.as_str() {
            "length" | "model_length" | "max_tokens" => {
                (Stop::Length, Some("the answer reached the output limit"))
            }
            "content_filter" => (Stop::Refusal, Some("the provider's filter stopped the answer")),
            _ if self.refused => (Stop::Refusal, None),
            _ => (Stop::End, None),
        };
        let mut parts = Vec::new();
        if !self.reasoning.as_str().is_empty() {
            let opaque = self.reasoning_field.map(|field| json!({ "field": field }));
            parts.push(Part::Reasoning(Text::new(self.reasoning.into_string()).opaque(opaque)));
        }
        if !self.text.as_str().is_empty() {
            parts.push(Part::Text(Text::new(self.text.into_string())));
        }
        let calls = self.calls.finish(cut, |id| self.prompt.has_call(id));
        parts.extend(calls.into_iter().map(Part::ToolCall));
        let wrote_nothing = parts.is_empty() && self.usage.is_some_and(|it| it.output_tokens == 0);
        if stop == Stop::Length && wrote_nothing {
            return Err(failure::no_room(&self.peer));
        }
        let mut message = Message::new(Role::Assistant, parts).origin(self.origin);
        if !self.reasoning_details.is_empty() {
            message.opaque = json!({ "reasoning_details": self.reasoning_details });
        }
        Ok(Completion::new(message, stop).usage(self.usage))
    }
}

/// The items of `content`, if it is an array.
fn parts(content: Leaf<'_>) -> Vec<ContentPart<'_>> {
    let array = content.map(RawValue::get).filter(|json| json.starts_with('['));
    array.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}
