//! Converts messages to input items.

use harness_sdk::prelude::*;
use harness_seams::message::{Media, Message, Part, Role, Text, ToolCall};
use harness_wire::leaf::{items, text};
use harness_wire::media::{data_url, file_name, is_pdf};
use harness_wire::names::{legal_id, legal_name};
use harness_wire::{Fields, Piece, Slot};

pub(crate) fn convert(message: &Message, stale: bool, piece: &mut Piece) -> Result<()> {
    if message.role == Role::Assistant {
        let items = assistant(message, stale);
        piece.is_bound = items.iter().any(is_reasoning);
        return piece.push(Slot::Assistant, items);
    }
    for result in message.results() {
        let output = match result.media.as_slice() {
            [] => json!(result.text),
            media => {
                text_part(&result.text).into_iter().chain(media.iter().map(media_part)).collect()
            }
        };
        let id = legal_id(&result.call_id);
        let item = json!({ "type": "function_call_output", "call_id": id, "output": output });
        piece.push(Slot::Result, [item])?;
    }
    let mut content = Vec::from_iter(message.parts.iter().filter_map(|part| match part {
        Part::Text(part) => text_part(&part.text),
        Part::Media(media) => Some(media_part(media)),
        _ => None,
    }));
    if content.is_empty() && message.results().next().is_some() {
        return Ok(());
    } else if content.is_empty() {
        content.extend(text_part("Go on."));
    }
    piece.push(Slot::User, [json!({ "type": "message", "role": "user", "content": content })])
}

fn assistant(message: &Message, stale: bool) -> Vec<Value> {
    let mut items = Vec::from_iter(message.parts.iter().filter_map(|part| match part {
        Part::Reasoning(part) => kept(&part.opaque).map(Value::Object),
        Part::Text(part) => said(part),
        Part::ToolCall(part) => Some(call(part)),
        _ => None,
    }));
    // Reasoning is refused without the item that followed it.
    while items.pop_if(|item| is_reasoning(item)).is_some() {}
    // And an item that has its id is refused without the reasoning before it.
    if stale || items.iter().any(|item| is_reasoning(item) && !stands_alone(item)) {
        items.retain(|item| matches!(text(&item["type"]), "message" | "function_call"));
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.shift_remove("id");
        }
    }
    items
}

fn is_reasoning(item: &Value) -> bool {
    item["type"] == "reasoning"
}

/// Whether it holds its reasoning, and is not just the id of what the provider did not store.
fn stands_alone(reasoning: &Value) -> bool {
    !text(&reasoning["encrypted_content"]).is_empty() || !items(&reasoning["content"]).is_empty()
}

/// The output item that a part was made from.
fn kept(opaque: &Value) -> Option<Fields> {
    opaque["item"].as_object().cloned()
}

fn said(part: &Text) -> Option<Value> {
    let mut item = match kept(&part.opaque) {
        Some(item) => Value::Object(item),
        None if part.text.is_empty() => return None,
        None => {
            let content = json!([{ "type": "output_text", "text": null, "annotations": [] }]);
            json!({ "type": "message", "role": "assistant", "content": content })
        }
    };
    if let Some(gap @ Value::Null) = item.pointer_mut("/content/0/text") {
        *gap = json!(part.text);
    }
    Some(item)
}

fn call(call: &ToolCall) -> Value {
    let mut item = Value::Object(kept(&call.opaque).unwrap_or_default());
    item["type"] = json!("function_call");
    item["call_id"] = json!(legal_id(&call.id));
    item["name"] = json!(legal_name(&call.name));
    item["arguments"] = json!(call.arguments);
    item
}

fn text_part(text: &str) -> Option<Value> {
    (!text.is_empty()).then(|| json!({ "type": "input_text", "text": text }))
}

fn media_part(media: &Media) -> Value {
    let url = data_url(media);
    match is_pdf(media) {
        true => json!({ "type": "input_file", "filename": file_name(media), "file_data": url }),
        false => json!({ "type": "input_image", "image_url": url, "detail": "auto" }),
    }
}
