//! What Anthropic Messages and OpenAI Responses refuse, beyond what every protocol does.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::Value;

use super::Wire;
use super::request::{Request, items};

type Verdict = Result<(), String>;

const SEALED: &str = "sealed-";
const MAX_IMAGES: usize = 100;
const MAX_IMAGE_BYTES: usize = 5 << 20;

/// The signature for reasoning that follows the first `count` messages. Anthropic's binds all
/// that precedes it; OpenAI's only the model.
pub(crate) fn seal(request: &Request, count: usize) -> String {
    let body = &request.body;
    let before = items(&body["messages"]).iter().take(count);
    let bound = [&body["system"], &body["tools"]].into_iter().chain(before);
    let bound = bound.filter(|_| request.wire() == Wire::Messages).chain([&body["model"]]);
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(Vec::from_iter(bound));
    format!("{SEALED}{hash:x}")
}

pub(super) fn demand(holds: bool, rule: &str) -> Verdict {
    if holds { Ok(()) } else { Err(rule.into()) }
}

pub(super) fn is_name(name: &Value) -> bool {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    name.as_str().is_some_and(|name| (1..=64).contains(&name.len()) && name.chars().all(is_legal))
}

/// Only what this server signed can be checked.
fn is_forged(signature: &Value, expected: impl FnOnce() -> String) -> bool {
    signature.as_str().is_some_and(|it| it.starts_with(SEALED) && it != expected())
}

pub(super) fn messages(request: &Request) -> Verdict {
    let (body, all) = (&request.body, items(&request.body["messages"]));
    demand(request.header("anthropic-version").is_some(), "anthropic-version is required")?;
    let limit = body["max_tokens"].as_u64().ok_or("max_tokens is required")?;
    let budget = body["thinking"]["budget_tokens"].as_u64();
    demand(budget.is_none_or(|it| (1024..limit).contains(&it)), "budget_tokens is out of range")?;
    for tool in items(&body["tools"]) {
        let schema = &tool["input_schema"];
        let has_choice = ["anyOf", "oneOf", "allOf"].iter().any(|it| schema.get(it).is_some());
        demand(schema["type"] == "object" && !has_choice, "input_schema must be a plain object")?;
    }
    let is_user = |message: Option<&Value>| message.is_some_and(|it| it["role"] == "user");
    demand(is_user(all.first()) && is_user(all.last()), "the user must speak first and last")?;
    for (index, message) in all.iter().enumerate() {
        demand(is_user(Some(message)) || message["role"] == "assistant", "unexpected role")?;
        let blocks = items(&message["content"]);
        demand(!blocks.is_empty() || message["content"].is_string(), "content must not be empty")?;
        demand(
            blocks.last().is_none_or(|it| it["type"] != "thinking"),
            "thinking may not be last",
        )?;
        let next = all.get(index + 1).map_or(&[][..], |next| items(&next["content"]));
        let results = || next.iter().take_while(|it| it["type"] == "tool_result");
        for each in blocks {
            block(each)?;
            let is_answered = results().any(|result| result["tool_use_id"] == each["id"]);
            demand(each["type"] != "tool_use" || is_answered, "a tool_result must come next")?;
            let is_stale = is_forged(&each["signature"], || seal(request, index));
            demand(!is_stale, "this thinking block is bound to a different conversation")?;
        }
    }
    let parts = request.messages().iter().flat_map(|message| items(&message["content"]));
    demand(parts.filter(|it| it["type"] == "image_url").count() <= MAX_IMAGES, "too many images")
}

fn block(it: &Value) -> Verdict {
    let filled = |field: &str| it[field].as_str().is_some_and(|text| !text.trim().is_empty());
    match it["type"].as_str().unwrap_or_default() {
        "text" => demand(filled("text"), "text blocks must not be blank"),
        "thinking" => demand(filled("signature"), "thinking needs its signature"),
        "image" => {
            let size = it["source"]["data"].as_str().map_or(0, str::len);
            demand((1..=MAX_IMAGE_BYTES).contains(&size), "an image must hold up to 5 MB")
        }
        "tool_use" => demand(is_name(&it["id"]) && it["input"].is_object(), "invalid tool_use"),
        "tool_result" => {
            let inner = items(&it["content"]);
            let is_text = filled("content") || inner.iter().all(|part| part["type"] == "text");
            demand(it["is_error"] != true || is_text, "an error result holds only text")?;
            inner.iter().try_for_each(block)
        }
        _ => Ok(()),
    }
}

pub(super) fn responses(request: &Request) -> Verdict {
    let (body, all) = (&request.body, items(&request.body["input"]));
    demand(!all.is_empty(), "input is required")?;
    let limit = body["max_output_tokens"].as_u64();
    demand(limit.is_none_or(|it| it >= 16), "max_output_tokens must be at least 16")?;
    let key = body["prompt_cache_key"].as_str();
    demand(key.is_none_or(|it| it.chars().count() <= 64), "prompt_cache_key is too long")?;
    for tool in items(&body["tools"]) {
        demand(is_name(&tool["name"]) && tool["strict"].is_boolean(), "tools must be flat")?;
    }
    for (index, item) in all.iter().enumerate() {
        demand(item["type"].is_string(), "an item needs its type")?;
        let id = item["call_id"].as_str();
        demand(id.is_none_or(|id| id.len() <= 64), "call_id is too long")?;
        let is_output = |part: &Value| part["type"] == "output_text" || part["type"] == "refusal";
        let fits = |part| is_output(part) == (item["role"] == "assistant");
        demand(items(&item["content"]).iter().all(fits), "a part does not fit its role")?;
        if item["type"] == "reasoning" {
            let leads = |next: &Value| next["role"] != "user" && next["output"].is_null();
            demand(all.get(index + 1).is_some_and(leads), "reasoning lacks its following item")?;
            let content = &item["encrypted_content"];
            demand(content.is_string(), "the reasoning item was not stored")?;
            demand(!is_forged(content, || seal(request, 0)), "invalid_encrypted_content")?;
        }
    }
    Ok(())
}
