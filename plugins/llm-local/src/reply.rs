//! Reads what the model writes as text and tool calls, while it comes.

use harness_sdk::prelude::*;
use harness_seams::message::{Part, Text, ToolCall};
use serde_json::value::RawValue;

pub const CALL_START: &str = "<tool_call>";
pub const CALL_END: &str = "</tool_call>";
/// What follows [`CALL_START`], up to the tool's name.
pub const NAME_START: &str = "\n{\"name\": \"";

pub struct Reply {
    /// If not, nothing is a call.
    has_tools: bool,
    text: String,
    /// The start of a character.
    pending: Vec<u8>,
    /// How much of `text` was passed on.
    shown: usize,
}

#[derive(Deserialize)]
struct Written<'a> {
    name: String,
    #[serde(borrow, alias = "parameters")]
    arguments: Option<&'a RawValue>,
}

impl Reply {
    pub fn new(has_tools: bool) -> Self {
        Self { has_tools, text: String::new(), pending: Vec::new(), shown: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.pending.extend(bytes);
        let last = self.pending.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_unfinished =
            std::str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let rest =
            self.pending.split_off(self.pending.len() - if is_unfinished { last.len() } else { 0 });
        self.text += &String::from_utf8_lossy(&std::mem::replace(&mut self.pending, rest));
    }

    /// The new text that is certain to be neither a call, nor space before one or at the end.
    pub fn fresh(&mut self) -> Option<String> {
        let mut prose = self.prose();
        if self.has_tools && prose.len() == self.text.len() {
            let begun =
                (1..CALL_START.len()).rev().find(|length| prose.ends_with(&CALL_START[..*length]));
            prose = &prose[..prose.len() - begun.unwrap_or(0)];
        }
        let end = prose.trim_end().len();
        (end > self.shown).then(|| self.text[std::mem::replace(&mut self.shown, end)..end].into())
    }

    /// Whether a call has just been opened, and not merely named within another's arguments.
    pub fn has_opened_a_call(&self) -> bool {
        self.has_tools && self.text.ends_with(CALL_START) && self.bodies().last() == Some(&"")
    }

    /// Whether it has gone on with something else after its calls, such as a result that it made up.
    pub fn has_strayed(&self) -> bool {
        let rest = self
            .bodies()
            .last()
            .and_then(|body| body.rsplit_once(CALL_END).filter(|(json, _)| is_json(json)));
        rest.is_some_and(|(_, rest)| !CALL_START.starts_with(rest.trim_start()))
    }

    pub fn parts(&self) -> Vec<Part> {
        let text = Some(self.prose().trim_end()).filter(|text| !text.is_empty());
        let mut calls = Vec::from_iter(self.bodies().into_iter().map(call));
        // Small models stutter.
        calls.dedup();
        text.map(|text| Part::Text(Text::new(text)))
            .into_iter()
            .chain(calls.into_iter().map(Part::ToolCall))
            .collect()
    }

    fn prose(&self) -> &str {
        let end = self.text.find(CALL_START).filter(|_| self.has_tools);
        &self.text[..end.unwrap_or(self.text.len())]
    }

    /// What follows each [`CALL_START`] that is outside a JSON string.
    fn bodies(&self) -> Vec<&str> {
        let (mut bodies, mut rest) = (Vec::new(), &self.text[self.prose().len()..]);
        while let Some(body) = rest.strip_prefix(CALL_START) {
            let mut values = serde_json::Deserializer::from_str(body).into_iter::<&RawValue>();
            let after = match values.next() {
                Some(Err(error)) if error.is_eof() => body.len(),
                _ => values.byte_offset(),
            };
            let end = body[after..].find(CALL_START).map_or(body.len(), |at| after + at);
            bodies.push(&body[..end]);
            rest = &body[end..];
        }
        bodies
    }
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok()
}

/// Arguments that are faulty stay as they are, so that the model is told what is wrong with them.
fn call(body: &str) -> ToolCall {
    if let Some(Ok(Written { name, arguments })) =
        serde_json::Deserializer::from_str(body).into_iter().next()
    {
        let arguments = arguments.map_or("{}", RawValue::get);
        // Some write them as a string, as OpenAI's protocol does.
        return ToolCall::new(
            "",
            name,
            serde_json::from_str(arguments).unwrap_or(arguments.to_owned()),
        );
    }
    let body = body.trim_end().trim_end_matches(CALL_END).trim_end();
    let (name, rest) = body
        .strip_prefix(NAME_START)
        .and_then(|it| it.split_once('"'))
        .unwrap_or(("unnamed", body));
    ToolCall::new("", name, rest.split_once(':').map_or("{", |(_, arguments)| arguments.trim()))
}

#[cfg(test)]
mod tests;
