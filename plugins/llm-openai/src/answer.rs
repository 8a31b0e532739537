//! Builds the model's answer from its chunks.

use harness_sdk::prelude::*;
use harness_seams::llm::Usage;
use harness_seams::message::{Part, Text};
use harness_wire::leaf::{Leaf, filled, is_error, parsed, word};
use harness_wire::{Answer, Decoder, Ending, Fault, Live, MAX_CALLS};
use serde_json::value::RawValue;

use crate::calls::Calls;
use crate::chunk::{self, Choice, Chunk, ContentPart, Delta};

#[derive(Default)]
pub(crate) struct Chunks {
    live: Live,
    /// The name that the reasoning came by, and goes back by.
    reasoning_field: Option<&'static str>,
    reasoning_details: Vec<Value>,
    calls: Calls,
    refused: bool,
    finish_reason: Option<String>,
    usage: Option<Usage>,
    size: usize,
}

impl Decoder for Chunks {
    const HAS_TRAILER: bool = true;

    fn owns(name: &[u8]) -> bool {
        matches!(name, b"" | b"message")
    }

    fn push(&mut self, json: &str, whole: bool) -> Result<(), Fault> {
        let chunk: Chunk<'_> = serde_json::from_str(json)?;
        let choice = chunk.choices.as_deref().and_then(<[_]>::first);
        let groq = chunk.x_groq.as_ref();
        let errors = [chunk.error, choice.and_then(|it| it.error), groq.and_then(|it| it.error)];
        let is_flat_error = chunk.choices.is_none() && filled(chunk.message).is_some();
        if is_flat_error || errors.into_iter().any(is_error) {
            return Err(Fault::Reported(json.into()));
        }
        let usages = [chunk.usage, choice.and_then(|it| it.usage), groq.and_then(|it| it.usage)];
        self.usage = usages.into_iter().find_map(chunk::usage).or(self.usage);
        choice.map_or(Ok(()), |choice| self.push_choice(choice, whole))
    }

    fn is_finished(&self) -> bool {
        self.finish_reason.is_some()
    }

    fn size(&self) -> usize {
        self.size
    }

    fn live(&mut self) -> &mut Live {
        &mut self.live
    }

    fn finish(self) -> Answer {
        let ending = match self.finish_reason.as_deref() {
            Some("length" | "model_length" | "max_tokens") => Ending::Length,
            Some("content_filter") => Ending::Filter,
            _ if self.refused => Ending::Refusal,
            _ => Ending::End,
        };
        let mut answer = Answer { ending, usage: self.usage, ..Answer::default() };
        let Live { text, reasoning } = self.live;
        if !reasoning.as_str().is_empty() {
            let opaque = self.reasoning_field.map(|field| json!({ "field": field }));
            answer.parts.push(Part::Reasoning(Text::new(reasoning.into_string()).opaque(opaque)));
        }
        if !text.as_str().is_empty() {
            answer.parts.push(Part::Text(Text::new(text.into_string())));
        }
        answer.parts.extend(self.calls.finish().map(Part::ToolCall));
        if !self.reasoning_details.is_empty() {
            answer.opaque = json!({ "reasoning_details": self.reasoning_details });
        }
        answer
    }
}

impl Chunks {
    fn push_choice(&mut self, choice: &Choice<'_>, whole: bool) -> Result<(), Fault> {
        let message = choice.message.as_deref();
        // In a stream, a `message` may repeat what the deltas said.
        let message = message.filter(|_| whole || (choice.delta.is_none() && self.size == 0));
        if let Some(delta) = message.or(choice.delta.as_ref()) {
            self.push_delta(delta, message.is_some())?;
        }
        match word(choice.finish_reason) {
            reason if matches!(reason.as_str(), "error" | "network_error") => {
                return Err(Fault::Reported(format!("it ended with `{reason}`")));
            }
            reason if reason.is_empty() && !(whole && message.is_some()) => {}
            // A later `stop` must not hide a cut.
            _ if matches!(self.finish_reason.as_deref(), Some("length" | "content_filter")) => {}
            reason => self.finish_reason = Some(reason),
        }
        Ok(())
    }

    fn push_delta(&mut self, delta: &Delta<'_>, whole: bool) -> Result<(), Fault> {
        if let Some((field, more)) = delta.reasoning() {
            self.reasoning_field.get_or_insert(field);
            self.size += self.live.reasoning.push(more);
        }
        if let Some(details) = delta.reasoning_details {
            self.push_details(details);
        }
        self.push_content(delta.content);
        if let Some(more) = filled(delta.refusal) {
            self.refused = true;
            self.size += self.live.text.push(more);
        }
        for call in delta.tool_calls.iter().flatten().flatten() {
            self.size += self.calls.push(call, whole);
            if self.calls.count() > MAX_CALLS {
                return Err(Fault::TooManyCalls);
            }
        }
        Ok(())
    }

    fn push_content(&mut self, content: Leaf<'_>) {
        if let Some(more) = filled(content) {
            self.size += self.live.text.push(more);
        }
        for part in parts(content) {
            self.size += filled(part.text).map_or(0, |more| self.live.text.push(more));
            let inner = parts(part.thinking).into_iter().map(|inner| inner.text);
            for more in inner.chain([part.thinking]).filter_map(filled) {
                self.size += self.live.reasoning.push(more);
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
}

/// The items of `content`, if it is an array.
fn parts(content: Leaf<'_>) -> Vec<ContentPart<'_>> {
    let array = content.map(RawValue::get).filter(|json| json.starts_with('['));
    array.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}
