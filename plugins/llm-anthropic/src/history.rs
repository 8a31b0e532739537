//! Converts messages to runs of content blocks, and frames those as messages.

use harness_sdk::prelude::*;
use harness_seams::message::{Media, Message, Part, Role, ToolResult};
use harness_wire::leaf::text;
use harness_wire::media::is_pdf;
use harness_wire::names::{legal_id, legal_name};
use harness_wire::{Fields, Item, Piece, Slot, separate};

const USER: &[u8] = br#"{"role":"user","content":["#;
const ASSISTANT: &[u8] = br#"{"role":"assistant","content":["#;
const END: &[u8] = b"]}";
/// Stands wherever the user must speak and did not: first, last, and between two answers.
const GO_ON: &[u8] = br#"{"role":"user","content":[{"type":"text","text":"Go on."}]}"#;

pub(crate) fn convert(message: &Message, stale: bool, piece: &mut Piece) -> Result<()> {
    for result in message.results() {
        piece.push(Slot::Result, [result_block(result)])?;
        if result.is_error {
            piece.push(Slot::Attachment, result.media.iter().map(media_block))?;
        }
    }
    let mut blocks = Vec::from_iter(message.parts.iter().filter_map(|part| block(part, stale)));
    let is_thinking = |block: &Value| text(&block["type"]).ends_with("thinking");
    // A message may not end in thinking.
    while blocks.pop_if(|block| is_thinking(block)).is_some() {}
    if blocks.is_empty() && message.role == Role::User {
        blocks.extend(text_block("Go on."));
    }
    piece.is_bound = blocks.iter().any(is_thinking);
    piece.push(if message.role == Role::Assistant { Slot::Assistant } else { Slot::User }, blocks)
}

/// A step's results share one message. Adjacent messages of the user are left for the provider to
/// merge, unless a server demands that we `join` them.
pub(crate) fn write<'a>(
    items: impl Iterator<Item = &'a Item>,
    join: bool,
    resumes: bool,
    body: &mut Vec<u8>,
) {
    let go_on = |body: &mut Vec<u8>| {
        separate(body);
        body.extend(GO_ON);
    };
    let mut previous = None;
    for Item { slot, json } in items {
        let user_spoke = previous.is_some_and(|slot| slot != Slot::Assistant);
        if user_spoke && *slot != Slot::Assistant && (join || *slot != Slot::User) {
            body.truncate(body.len() - END.len());
            body.push(b',');
        } else {
            if *slot == Slot::Assistant && !user_spoke {
                go_on(body);
            }
            separate(body);
            body.extend(if *slot == Slot::Assistant { ASSISTANT } else { USER });
        }
        body.extend_from_slice(json);
        body.extend(END);
        previous = Some(*slot);
    }
    if previous.is_none_or(|slot| slot == Slot::Assistant && !resumes) {
        go_on(body);
    }
}

fn block(part: &Part, stale: bool) -> Option<Value> {
    match part {
        Part::Text(part) => text_block(&part.text),
        Part::Media(media) => Some(media_block(media)),
        Part::Reasoning(_) if stale => None,
        Part::Reasoning(part) => match text(&part.opaque["signature"]) {
            "" => part.opaque.get("block").cloned(),
            signature => {
                Some(json!({ "type": "thinking", "thinking": part.text, "signature": signature }))
            }
        },
        Part::ToolCall(call) => {
            let input: Fields = serde_json::from_str(&call.arguments).unwrap_or_default();
            let (id, name) = (legal_id(&call.id), legal_name(&call.name));
            Some(json!({ "type": "tool_use", "id": id, "name": name, "input": input }))
        }
        _ => None,
    }
}

/// A blank one is refused.
fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({ "type": "text", "text": text }))
}

fn media_block(media: &Media) -> Value {
    let source = json!({ "type": "base64", "media_type": media.media_type, "data": media.data });
    json!({ "type": if is_pdf(media) { "document" } else { "image" }, "source": source })
}

fn result_block(result: &ToolResult) -> Value {
    // An error holds only text, and must hold some.
    let content = if !result.media.is_empty() && !result.is_error {
        text_block(&result.text).into_iter().chain(result.media.iter().map(media_block)).collect()
    } else if result.text.trim().is_empty() {
        json!("(no output)")
    } else {
        json!(result.text)
    };
    let id = legal_id(&result.call_id);
    let mut block = json!({ "type": "tool_result", "tool_use_id": id, "content": content });
    if result.is_error {
        block["is_error"] = json!(true);
    }
    block
}
