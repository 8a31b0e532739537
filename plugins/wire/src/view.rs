//! Fits a message to the model that is to read it, whatever the protocol.

use harness_sdk::prelude::*;
use harness_seams::llm::Route;
use harness_seams::message::{Media, Message, Part, Role, Text};

use crate::media::{Allowance, is_pdf, note};

/// All that a wire form depends on, besides its blob and the dialect.
#[derive(Hash)]
pub(crate) struct View<'a> {
    provider: &'a str,
    model: &'a str,
    no_tools: bool,
    no_media: bool,
    no_pdfs: bool,
    pub allowance: Allowance,
}

impl<'a> View<'a> {
    pub fn new(route: &'a Route, allowance: Allowance, no_pdfs: bool) -> Self {
        let Route { provider, model, no_tools, no_media, .. } = route;
        Self { provider, model, no_tools: *no_tools, no_media: *no_media, no_pdfs, allowance }
    }

    /// Rewrites `message`, with notes for the first `shed` of the media that could be sent.
    /// Returns the sizes of the rest.
    pub fn fit(&self, message: &mut Message, mut shed: usize) -> Vec<usize> {
        let origin = message.origin.as_ref();
        if !origin.is_some_and(|by| by.provider == self.provider && by.model == self.model) {
            disown(message);
        }
        if self.no_tools {
            narrate(message);
        }
        let mut sizes = Vec::new();
        let mut note_for = |media: &Media| {
            let reason = self.objection(media).or_else(|| {
                shed = shed.checked_sub(1)?;
                Some("the conversation holds more media than the provider takes")
            });
            sizes.extend(reason.is_none().then_some(media.data.len()));
            reason.map(|reason| note(media, reason))
        };
        for part in &mut message.parts {
            match part {
                Part::Media(media) => {
                    if let Some(note) = note_for(media) {
                        *part = Part::Text(Text::new(format!("\n{note}\n")));
                    }
                }
                Part::ToolResult(result) => result.media.retain(|media| {
                    note_for(media).map(|note| result.text += &format!("\n{note}")).is_none()
                }),
                _ => {}
            }
        }
        sizes
    }

    fn objection(&self, media: &Media) -> Option<&'static str> {
        if media.is_audio() {
            Some("this model takes no sound")
        } else if self.no_media {
            Some("this model takes no images or PDFs")
        } else if self.no_pdfs && is_pdf(media) {
            Some("this provider takes no PDFs")
        } else {
            (!self.allowance.admits(media)).then_some("it is larger than the provider takes")
        }
    }
}

/// Fits `message` to a model that reads only text, for an adapter that has no [`Dialect`](crate::Dialect).
pub fn as_text(route: &Route, message: &mut Message) {
    let none = Allowance { count: 0, bytes: 0, image_bytes: 0 };
    View { no_media: true, ..View::new(route, none, true) }.fit(message, 0);
}

/// Takes out what is only for the model that wrote it.
fn disown(message: &mut Message) {
    message.opaque = Value::Null;
    message.parts.retain(|part| !matches!(part, Part::Reasoning(_)));
    for part in &mut message.parts {
        match part {
            Part::Text(text) => text.opaque = Value::Null,
            Part::ToolCall(call) => call.opaque = Value::Null,
            _ => {}
        }
    }
}

/// Turns calls and results into text.
fn narrate(message: &mut Message) {
    if message.calls().next().is_some() {
        disown(message);
    }
    if message.role == Role::Tool {
        message.role = Role::User;
    }
    for part in std::mem::take(&mut message.parts) {
        let (words, media) = match part {
            Part::ToolCall(call) => {
                (format!("[Call {}: {} {}]", call.id, call.name, call.arguments), Vec::new())
            }
            Part::ToolResult(result) => {
                let kind = if result.is_error { "Error" } else { "Result" };
                (format!("[{kind} of call {}]\n{}", result.call_id, result.text), result.media)
            }
            part => {
                message.parts.push(part);
                continue;
            }
        };
        let gap = if message.parts.is_empty() { "" } else { "\n" };
        message.parts.push(Part::Text(Text::new(format!("{gap}{words}"))));
        message.parts.extend(media.into_iter().map(Part::Media));
    }
}
