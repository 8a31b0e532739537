//! Puts the history of any protocol in the form of chat completions, so that a test reads all
//! three alike.

use serde_json::{Value, json};

use super::Wire;
use super::request::items;

pub(super) fn as_chat(wire: Wire, body: &Value) -> Vec<Value> {
    let system = &body[if wire == Wire::Messages { "system" } else { "instructions" }];
    let mut all = Vec::from_iter((!system.is_null()).then(|| said(&json!("system"), system)));
    match wire {
        Wire::Chat => return items(&body["messages"]).to_vec(),
        Wire::Messages => items(&body["messages"]).iter().for_each(|it| message(it, &mut all)),
        Wire::Responses => items(&body["input"]).iter().for_each(|it| item(it, &mut all)),
    }
    all
}

fn message(message: &Value, all: &mut Vec<Value>) {
    let blocks = items(&message["content"]);
    let of = |kind: &'static str| blocks.iter().filter(move |block| block["type"] == kind);
    all.extend(of("tool_result").map(|it| result(&it["tool_use_id"], &it["content"])));
    if !blocks.is_empty() && of("tool_result").count() == blocks.len() {
        return;
    }
    let mut chat = said(&message["role"], &message["content"]);
    of("thinking").for_each(|it| chat["reasoning_content"] = it["thinking"].clone());
    for it in of("tool_use") {
        add_call(&mut chat, &it["id"], &it["name"], &it["input"].to_string().into());
    }
    all.push(chat);
}

fn item(item: &Value, all: &mut Vec<Value>) {
    if item["type"] == "function_call_output" {
        return all.push(result(&item["call_id"], &item["output"]));
    }
    if item["role"].as_str().is_some_and(|role| role != "assistant") {
        return all.push(said(&item["role"], &item["content"]));
    }
    // The items of one answer make one message.
    let open = all.pop_if(|last| last["role"] == "assistant");
    let mut chat = open.unwrap_or_else(|| json!({ "role": "assistant", "content": "" }));
    match item["type"].as_str() {
        Some("function_call") => {
            add_call(&mut chat, &item["call_id"], &item["name"], &item["arguments"]);
        }
        Some("reasoning") => chat["reasoning_content"] = content(&item["summary"]),
        _ => {
            let both = [&chat["content"], &content(&item["content"])].map(Value::clone);
            chat["content"] = String::from_iter(both.iter().filter_map(Value::as_str)).into();
        }
    }
    all.push(chat);
}

fn said(role: &Value, parts: &Value) -> Value {
    json!({ "role": role, "content": content(parts) })
}

fn result(id: &Value, parts: &Value) -> Value {
    json!({ "role": "tool", "tool_call_id": id, "content": content(parts) })
}

fn add_call(message: &mut Value, id: &Value, name: &Value, arguments: &Value) {
    let function = json!({ "name": name, "arguments": arguments });
    let call = json!({ "id": id, "type": "function", "function": function });
    message["tool_calls"] = items(&message["tool_calls"]).iter().cloned().chain([call]).collect();
}

/// One string, unless there is media.
fn content(parts: &Value) -> Value {
    let Some(parts) = parts.as_array() else { return parts.clone() };
    let parts = Vec::from_iter(parts.iter().filter_map(part));
    let texts: Option<String> = parts.iter().map(|part| part["text"].as_str()).collect();
    texts.map_or_else(|| parts.into(), Value::from)
}

fn part(part: &Value) -> Option<Value> {
    let source = |field: &str| part["source"][field].as_str().unwrap_or_default();
    let inline = || json!(format!("data:{};base64,{}", source("media_type"), source("data")));
    let image = |url: Value| json!({ "type": "image_url", "image_url": { "url": url } });
    let file = |url: Value| json!({ "type": "file", "file": { "file_data": url } });
    Some(match part["type"].as_str()? {
        "image" => image(inline()),
        "document" => file(inline()),
        "input_image" => image(part["image_url"].clone()),
        "input_file" => file(part["file_data"].clone()),
        _ => json!({ "type": "text", "text": part.get("text")? }),
    })
}
