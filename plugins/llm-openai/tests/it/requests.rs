//! What is sent.

use harness_sdk::prelude::*;
use harness_seams::message::{Message, Part, Role, Text, ToolCall, ToolResult};
use harness_seams::tools::ToolSpec;

use crate::support::{KEY, Subject, start};

fn call(id: &str, name: &str) -> Message {
    Message::new(Role::Assistant, [Part::ToolCall(ToolCall::new(id, name, "{}"))])
}

fn result(id: &str) -> Message {
    Message::new(Role::Tool, [Part::ToolResult(ToolResult::new(id, "42"))])
}

async fn with_tools() -> Subject {
    let mut chat = start().await;
    let tools = [ToolSpec::new("f", "Does it.", json!({ "type": "object" }))];
    chat.request.header.tools = Blob::from_json(&tools).unwrap();
    chat.request.header.system = Blob::new("Be \"brief\".");
    chat
}

#[tokio::test]
async fn a_request_has_the_documented_form() {
    let mut chat = with_tools().await;
    let only_thought = Message::new(Role::Assistant, [Part::Reasoning(Text::new("hm"))]);
    for message in [Message::user("hi"), call("a", "f"), result("a"), only_thought] {
        chat.push(&message);
    }
    let expected = concat!(
        r#"{"model":"m","stream":true,"stream_options":{"include_usage":true},"#,
        r#""tools":[{"type":"function","function":{"name":"f","description":"Does it.","#,
        r#""parameters":{"type":"object"}}}],"#,
        r#""messages":[{"role":"system","content":"Be \"brief\"."},{"role":"user","content":"hi"},"#,
        r#"{"role":"assistant","content":"","tool_calls":[{"id":"a","type":"function","#,
        r#""function":{"name":"f","arguments":"{}"}}]},"#,
        r#"{"role":"tool","tool_call_id":"a","content":"42"}]}"#,
    );
    let sent = chat.sent().await;
    assert_eq!(str::from_utf8(&sent.body.unwrap()).unwrap(), expected);
    assert!(sent.headers.contains(&("authorization".into(), format!("Bearer {KEY}"))));
}

#[tokio::test]
async fn what_is_empty_or_unset_is_left_out() {
    let mut chat = start().await;
    chat.options = json!({ "no_stream_options": true, "with_tools": { "tool_stream": true } });
    chat.push(&Message::user("hi"));
    let messages = json!([{ "role": "user", "content": "hi" }]);
    assert_eq!(chat.body().await, json!({ "model": "m", "stream": true, "messages": messages }));
}

#[tokio::test]
async fn each_request_extends_the_last_while_sessions_take_turns() {
    let mut chat = with_tools().await;
    let mut sessions = [(); 3].map(|()| (Blobs::default(), Vec::new()));
    let mut random = fastrand::Rng::with_seed(7);
    for step in 0..200 {
        let (history, last) = &mut sessions[random.usize(..3)];
        chat.request.messages = history.clone();
        let id = format!("id{step}");
        let text = String::from_iter((0..random.usize(..20)).map(|_| random.char(..'\u{800}')));
        chat.push(&Message::user(&text));
        if random.bool() {
            chat.push(&call(&id, "f"));
            chat.push(&result(&id));
        }
        let body = chat.sent().await.body.unwrap();
        assert!(body.starts_with(last), "step {step}");
        let sent: Value = body.parse().unwrap();
        assert_eq!(sent["messages"][history.len() + 1]["content"], text);
        (*history, *last) = (chat.request.messages.clone(), body[..body.len() - 2].to_vec());
    }
}

#[tokio::test]
async fn the_path_is_added_to_the_base_url_as_given() {
    let mut chat = start().await;
    for (base_url, url) in [
        ("http://host:8", "http://host:8/chat/completions"),
        ("http://host/team/v1//", "http://host/team/v1/chat/completions"),
        ("http://host/v1/?api-version=1#top", "http://host/v1/chat/completions?api-version=1"),
    ] {
        chat.base_url = base_url.into();
        assert_eq!(chat.sent().await.url, url);
    }
}

#[tokio::test]
async fn settings_and_quirks_become_fields() {
    let mut chat = with_tools().await;
    let (on, off) = (json!({ "reasoning": { "effort": "{effort}" } }), json!({ "think": false }));
    for (options, fields) in [
        (
            json!({ "effort": "low", "temperature": 0.5, "max_output_tokens": 9 }),
            json!({ "reasoning_effort": "low", "temperature": 0.5, "max_tokens": 9 }),
        ),
        (json!({ "max_output_tokens": 9, "limit_field": "limit" }), json!({ "limit": 9 })),
        (json!({ "temperature": 0.5, "fixed_temperature": true, "with_effort": on }), json!({})),
        (
            json!({ "effort": "high", "with_effort": on, "with_no_effort": off }),
            json!({ "reasoning": { "effort": "high" } }),
        ),
        (json!({ "effort": "off", "with_effort": on, "with_no_effort": off }), off.clone()),
        (json!({ "with_tools": off }), off.clone()),
        (json!({ "with_model": { "m": off, "n": on } }), off.clone()),
    ] {
        chat.options = options;
        let mut body = chat.body().await;
        let usual = ["model", "stream", "stream_options", "tools", "messages"];
        body.as_object_mut().unwrap().retain(|field, _| !usual.contains(&field.as_str()));
        assert_eq!(body, fields);
    }
    chat.options = json!({ "key_header": "api-key" });
    assert_eq!(chat.sent().await.headers[1..], [("api-key".into(), KEY.into())]);
}

#[tokio::test]
async fn ids_and_names_that_a_provider_would_refuse_are_replaced() {
    let mut chat = start().await;
    let long = "x".repeat(41);
    for message in [call(&long, "my tool.v2"), result(&long), call("a", ""), result("a")] {
        chat.push(&message);
    }
    for (short_ids, lengths) in [(false, [9, 1]), (true, [9, 9])] {
        chat.options = json!({ "short_ids": short_ids });
        let body = chat.body().await;
        let steps = body["messages"].as_array().unwrap().chunks(2);
        for ((step, length), name) in steps.zip(lengths).zip(["my_tool_v2", "_"]) {
            let call = &step[0]["tool_calls"][0];
            assert_eq!(call["id"], step[1]["tool_call_id"]);
            assert_eq!(call["id"].as_str().unwrap().len(), length);
            assert_eq!(call["function"]["name"], name);
        }
    }
}

#[tokio::test]
async fn quirks_shape_the_history() {
    let mut chat = start().await;
    let said = Message::new(Role::Assistant, [Part::Text(Text::new("ok"))]);
    for message in [call("a", "f"), result("a"), Message::user("b\""), Message::user("c"), said] {
        chat.push(&message);
    }
    for (options, expected) in [
        (json!({}), "a: t:42 u:b\" u:c a:ok"),
        (json!({ "reasoning_required": "with_calls" }), "a:+ t:42 u:b\" u:c a:ok"),
        (json!({ "reasoning_required": "always" }), "a:+ t:42 u:b\" u:c a:ok+"),
        (json!({ "join_user_messages": true }), "a: t:42 u:b\"\n\nc a:ok"),
        (json!({ "no_user_after_tool": true }), "a: t:42 a:I have the results. u:b\" u:c a:ok"),
    ] {
        chat.options = options;
        let body = chat.body().await;
        let messages = body["messages"].as_array().unwrap().iter().map(|message| {
            let [role, text] = ["role", "content"].map(|field| message[field].as_str().unwrap());
            let reasoning = if message["reasoning_content"] == "" { "+" } else { "" };
            format!("{}:{text}{reasoning}", &role[..1])
        });
        assert_eq!(Vec::from_iter(messages).join(" "), expected);
    }
}
