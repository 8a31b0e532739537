//! Turns output items into parts. Each part keeps its item, with nulls for what the part itself
//! holds, so that the item can go back whole.

use harness_sdk::prelude::*;
use harness_seams::message::{Part, Text, ToolCall};
use harness_wire::leaf::{items, text};

/// `item` is an object.
pub(crate) fn part(mut item: Value) -> Part {
    match text(&item["type"]) {
        "message" => {
            let said = items(&item["content"]).iter();
            let words =
                String::from_iter(said.flat_map(|it| [&it["text"], &it["refusal"]]).map(text));
            if let Some(only) = item.pointer_mut("/content/0/text").filter(|first| **first == words)
            {
                only.take();
            }
            Part::Text(Text::new(words).opaque(json!({ "item": item })))
        }
        "function_call" => {
            let [id, name, arguments] = ["call_id", "name", "arguments"].map(|field| {
                match item.get_mut(field).map(Value::take) {
                    Some(Value::String(text)) => text,
                    None | Some(Value::Null) => String::new(),
                    Some(other) => other.to_string(),
                }
            });
            Part::ToolCall(ToolCall::new(id, name, arguments).opaque(json!({ "item": item })))
        }
        // Reasoning, or the work of one of the provider's own tools.
        _ => {
            let thoughts = items(&item["summary"]).iter().chain(items(&item["content"]));
            let words = Vec::from_iter(thoughts.map(|it| text(&it["text"]))).join("\n\n");
            Part::Reasoning(Text::new(words).opaque(json!({ "item": item })))
        }
    }
}

pub(crate) fn is_refusal(item: &Value) -> bool {
    items(&item["content"]).iter().any(|part| part["type"] == "refusal")
}

/// The answer's items, from those that were `done` one by one and those `listed` at the end.
/// A server may leave out either, and Azure gives encrypted reasoning only in the list.
pub(crate) fn merged(done: Vec<Value>, listed: Vec<Value>) -> Vec<Value> {
    let (mut items, mut others) =
        if listed.len() > done.len() { (listed, done) } else { (done, listed) };
    items.retain(|item| item["type"].is_string());
    others.retain(|other| !text(&other["encrypted_content"]).is_empty());
    let mut others = others.into_iter().peekable();
    for item in &mut items {
        if let Some(mut other) = others.next_if(|other| other["id"] == item["id"])
            && text(&item["encrypted_content"]).is_empty()
        {
            item["encrypted_content"] = other["encrypted_content"].take();
        }
    }
    items
}
