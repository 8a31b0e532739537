//! Our messages as the Realtime API's events, and its response as our answer.

use base64::prelude::{BASE64_STANDARD, Engine};
use harness_sdk::prelude::*;
use harness_seams::llm::{Header, Route, SPEECH_RATE, Usage};
use harness_seams::message::{Message, Part, Role, Text, ToolCall};
use harness_seams::models::Access;
use harness_seams::tools::ToolSpec;
use harness_sound::Sound;
use harness_wire::{Answer, Ending};

/// Ten seconds. One event may have 15 MiB.
const APPEND_BYTES: usize = 20 * SPEECH_RATE as usize;

/// The user's `body` is laid over it, table by table.
pub fn session(header: &Header, access: &Access) -> Result<Value> {
    let tools = header.tools.parse::<Vec<ToolSpec>>()?.into_iter().map(|tool| {
        json!({ "type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters })
    });
    let format = json!({ "type": "audio/pcm", "rate": SPEECH_RATE });
    let mut session = json!({
        "type": "realtime",
        "instructions": String::from_utf8_lossy(&header.system),
        "tools": Vec::from_iter(tools),
        "output_modalities": ["audio"],
        // The recording is one whole turn, whatever pauses it has.
        "audio": { "input": { "format": format, "turn_detection": null }, "output": { "format": format } },
    });
    if let Some(limit) = header.route.max_output_tokens {
        session["max_output_tokens"] = limit.into();
    }
    overlay(&mut session, &access.body.clone().into());
    Ok(json!({ "type": "session.update", "session": session }))
}

fn overlay(under: &mut Value, over: &Value) {
    let (Some(fields), Some(more)) = (under.as_object_mut(), over.as_object()) else {
        return under.clone_from(over);
    };
    for (name, value) in more {
        match value {
            Value::Null => drop(fields.shift_remove(name)),
            _ => overlay(fields.entry(name).or_insert(Value::Null), value),
        }
    }
}

/// The events that add `message` to the server's conversation.
pub fn of(route: &Route, mut message: Message) -> Result<Vec<Value>> {
    let mut events = Vec::new();
    for part in
        message.parts.extract_if(.., |part| matches!(part, Part::Media(media) if media.is_audio()))
    {
        let Part::Media(media) = part else { continue };
        let pcm =
            Sound::from_wav(&BASE64_STANDARD.decode(&media.data)?)?.at_rate(SPEECH_RATE).to_pcm();
        let append = |piece| json!({ "type": "input_audio_buffer.append", "audio": BASE64_STANDARD.encode(piece) });
        events.extend(pcm.chunks(APPEND_BYTES).map(append));
        events.push(json!({ "type": "input_audio_buffer.commit" }));
    }
    harness_wire::as_text(route, &mut message);
    let (role, kind) = match message.role {
        Role::Assistant => ("assistant", "output_text"),
        _ => ("user", "input_text"),
    };
    let text = Some(message.text()).filter(|text| !text.is_empty());
    let said = text.map(|text| json!({ "type": "message", "role": role, "content": [{ "type": kind, "text": text }] }));
    let calls = message.calls().map(|ToolCall { id, name, arguments, .. }| {
        json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments })
    });
    let results = message.results().map(|result| {
        json!({ "type": "function_call_output", "call_id": result.call_id, "output": result.text })
    });
    let items = said.into_iter().chain(calls).chain(results);
    events.extend(items.map(|item| json!({ "type": "conversation.item.create", "item": item })));
    Ok(events)
}

pub fn output(response: &Value) -> impl Iterator<Item = &Value> {
    response["output"].as_array().into_iter().flatten()
}

/// What was spoken is kept as its transcript.
pub fn answer(response: &Value) -> Answer {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let parts = output(response).filter_map(|item| {
        if item["type"] == "function_call" {
            let [id, name, arguments] =
                ["call_id", "name", "arguments"].map(|key| text(&item[key]));
            return Some(Part::ToolCall(ToolCall::new(id, name, arguments)));
        }
        let content = item["content"].as_array().into_iter().flatten();
        let said =
            String::from_iter(content.map(|it| text(&it["transcript"]) + &text(&it["text"])));
        (!said.is_empty()).then(|| Part::Text(Text::new(said)))
    });
    let ending = match response["status_details"]["reason"].as_str() {
        Some("max_output_tokens") => Ending::Length,
        Some("content_filter") => Ending::Filter,
        _ => Ending::End,
    };
    let counts = &response["usage"];
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    let usage = counts.is_object().then(|| {
        Usage::new(count(&counts["input_tokens"]), count(&counts["output_tokens"]))
            .cache_read_tokens(count(&counts["input_token_details"]["cached_tokens"]))
    });
    Answer { parts: parts.collect(), ending, usage, ..Answer::default() }
}
