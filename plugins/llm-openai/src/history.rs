//! Converts messages, and joins them.

use std::borrow::Cow;

use harness_sdk::prelude::*;
use harness_seams::message::{Media, Message, Part, Role, ToolCall};
use harness_wire::leaf::{items, text};
use harness_wire::media::{data_url, file_name, is_pdf};
use harness_wire::names::{legal_name, short_id};
use harness_wire::{Item, Piece, Slot, separate};

use crate::chunk::REASONING_FIELDS;
use crate::dialect::{Chat, ReasoningRequired};

const MAX_ID_LENGTH: usize = 40;

/// How a user's message of plain text starts and ends.
const TEXT_FRAME: (&[u8], &[u8]) = (br#"{"role":"user","content":""#, br#""}"#);
/// The same for one that is an array of parts.
const PARTS_FRAME: (&[u8], &[u8]) = (br#"{"role":"user","content":["#, b"]}");
/// These stand before a user's message, where a provider demands an assistant's.
const AFTER_RESULTS: &[u8] = br#",{"role":"assistant","content":"I have the results."}"#;
const AFTER_USER: &[u8] = br#",{"role":"assistant","content":"Go on."}"#;

pub(crate) fn convert(
    chat: &Chat,
    message: &Message,
    stale: bool,
    piece: &mut Piece,
) -> Result<()> {
    for result in message.results() {
        let id = id(chat, &result.call_id);
        let wire = json!({ "role": "tool", "tool_call_id": id, "content": result.text });
        piece.push(Slot::Result, [wire])?;
        if !result.media.is_empty() {
            let label = text_part(&format!("From the result of call {id}:"));
            let parts = [label].into_iter().chain(result.media.iter().map(media_part));
            piece.push(Slot::Attachment, parts)?;
        }
    }
    let text = message.text();
    if message.role == Role::Assistant {
        // Providers refuse an assistant's message that is empty.
        if text.is_empty() && message.calls().next().is_none() {
            return Ok(());
        }
        let details = &message.opaque["reasoning_details"];
        let is_bound = items(details).iter().any(is_bound);
        piece.is_bound = is_bound && !stale;
        let mut wire = assistant(chat, message, &text);
        if !(details.is_null() || (is_bound && stale)) {
            wire["reasoning_details"] = details.clone();
        }
        piece.push(Slot::Assistant, [wire])
    } else if message.parts.iter().any(|part| matches!(part, Part::Media(_))) {
        let parts = message.parts.iter().filter_map(|part| match part {
            Part::Text(part) if !part.text.trim().is_empty() => Some(text_part(&part.text)),
            Part::Media(media) => Some(media_part(media)),
            _ => None,
        });
        piece.push(Slot::User, [json!({ "role": "user", "content": Value::from_iter(parts) })])
    } else if text.is_empty() && message.results().next().is_some() {
        Ok(())
    } else {
        piece.push(Slot::User, [json!({ "role": "user", "content": text })])
    }
}

pub(crate) fn write<'a>(chat: &Chat, items: impl Iterator<Item = &'a Item>, body: &mut Vec<u8>) {
    let is_user = |slot| matches!(slot, Slot::User | Slot::Attachment);
    let mut previous = Slot::System;
    for Item { slot, json } in items {
        let before = std::mem::replace(&mut previous, *slot);
        if (before, *slot) == (Slot::Attachment, Slot::Attachment) {
            extend_last(body, PARTS_FRAME.1, &[b",", json, PARTS_FRAME.1]);
            continue;
        }
        if is_user(*slot) && before == Slot::Result && chat.no_user_after_tool {
            body.extend(AFTER_RESULTS);
        } else if is_user(*slot) && is_user(before) && chat.join_user_messages {
            let (start, end) = TEXT_FRAME;
            if let Some(rest) = json.strip_prefix(start).filter(|_| body.ends_with(end)) {
                extend_last(body, end, &[br"\n\n", rest]);
                continue;
            }
            // Text and parts can't be joined without rewriting what was sent before.
            body.extend(AFTER_USER);
        }
        separate(body);
        match slot {
            Slot::Attachment => extend_last(body, b"", &[PARTS_FRAME.0, json, PARTS_FRAME.1]),
            _ => body.extend_from_slice(json),
        }
    }
}

/// Writes `more` in place of the `end` of the last message.
fn extend_last(body: &mut Vec<u8>, end: &[u8], more: &[&[u8]]) {
    body.truncate(body.len() - end.len());
    more.iter().for_each(|bytes| body.extend_from_slice(bytes));
}

fn assistant(chat: &Chat, message: &Message, text: &str) -> Value {
    let calls = Vec::from_iter(message.calls().map(|each| call(chat, each)));
    let mut wire = json!({ "role": "assistant", "content": text });
    let required = match chat.reasoning_required {
        ReasoningRequired::Never => false,
        ReasoningRequired::WithCalls => !calls.is_empty(),
        ReasoningRequired::Always => true,
    };
    if required {
        wire["reasoning_content"] = json!("");
    }
    // Reasoning goes back under the name that it came by.
    for field in REASONING_FIELDS {
        let reasoning = String::from_iter(message.parts.iter().filter_map(|part| match part {
            Part::Reasoning(part) if part.opaque["field"] == field => Some(part.text.as_str()),
            _ => None,
        }));
        if !reasoning.is_empty() {
            wire[field] = reasoning.into();
        }
    }
    if !calls.is_empty() {
        wire["tool_calls"] = calls.into();
    }
    wire
}

/// Claude's thinking is bound to what precedes it, also when OpenRouter passes it on.
fn is_bound(detail: &Value) -> bool {
    text(&detail["format"]).starts_with("anthropic")
}

fn call(chat: &Chat, call: &ToolCall) -> Value {
    let function = json!({ "name": legal_name(&call.name), "arguments": call.arguments });
    let mut wire = json!({ "id": id(chat, &call.id), "type": "function", "function": function });
    if let Some(extra) = call.opaque.get("extra_content") {
        wire["extra_content"] = extra.clone();
    }
    wire
}

/// `id`, or a stand-in that the provider takes.
fn id<'a>(chat: &Chat, id: &'a str) -> Cow<'a, str> {
    let fits = match chat.short_ids {
        true => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
        false => id.len() <= MAX_ID_LENGTH,
    };
    if fits { id.into() } else { short_id(id).into() }
}

fn text_part(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn media_part(media: &Media) -> Value {
    let url = data_url(media);
    match is_pdf(media) {
        true => {
            json!({ "type": "file", "file": { "filename": file_name(media), "file_data": url } })
        }
        false => json!({ "type": "image_url", "image_url": { "url": url } }),
    }
}
