//! The conformance suite, and what only this protocol has.

#![allow(clippy::unwrap_used)]

use harness_sdk::prelude::*;
use harness_seams::llm::{Stop, Usage};
use harness_seams::message::Message;
use harness_testkit::Wire;
use harness_testkit::conformance::adapter::{KEY, Played, Subject, sse};

#[tokio::test]
async fn it_keeps_the_contract() {
    harness_testkit::conformance::adapter::check(&harness_llm_anthropic::PLUGIN, Wire::Messages)
        .await
        .assert_passed();
}

async fn asked() -> Subject {
    let mut subject = Subject::start(&harness_llm_anthropic::PLUGIN, Wire::Messages).await;
    subject.push(&Message::user("hi"));
    subject
}

/// An answer that is not streamed.
fn whole(content: Value, reason: &str) -> Played {
    let usage = json!({ "input_tokens": 1, "cache_read_input_tokens": 2, "cache_creation_input_tokens": 4, "output_tokens": 3 });
    let body =
        json!({ "type": "message", "content": content, "stop_reason": reason, "usage": usage });
    Played::reads([body.to_string()])
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn thinking(text: &str, signature: &str) -> Value {
    json!({ "type": "thinking", "thinking": text, "signature": signature })
}

#[tokio::test]
async fn a_request_has_the_documented_form() {
    let mut subject = asked().await;
    subject.request.header.system = Blob::new("Be brief.");
    let expected = concat!(
        r#"{"model":"m","stream":true,"max_tokens":32000,"cache_control":{"type":"ephemeral"},"#,
        r#""system":"Be brief.","messages":[{"role":"user","content":[{"type":"text","text":"hi"}]}]}"#,
    );
    let sent = subject.sent().await;
    assert_eq!(str::from_utf8(&sent.body.unwrap()).unwrap(), expected);
    assert!(sent.headers.contains(&("x-api-key".into(), KEY.into())));

    subject.options = json!({ "join_user_messages": true });
    subject.push(&Message::user("there"));
    let joined = json!([{ "role": "user", "content": [text("hi"), text("there")] }]);
    assert_eq!(subject.body().await["messages"], joined);
}

#[tokio::test]
async fn effort_becomes_the_thinking_that_the_model_has() {
    let mut subject = asked().await;
    let (off, budget) =
        (json!({ "type": "disabled" }), json!({ "type": "enabled", "budget_tokens": 3000 }));
    for (effort, older, limit, thinking, level) in [
        ("high", "n", 4000, json!({ "type": "adaptive" }), json!("high")),
        ("high", "m", 4000, budget, Value::Null),
        ("high", "m", 1000, off.clone(), Value::Null),
        ("off", "n", 4000, off.clone(), Value::Null),
    ] {
        subject.options = json!({ "effort": effort, "budget_models": [older], "max_output_tokens": limit, "temperature": 0.5 });
        let body = subject.body().await;
        assert_eq!((&body["thinking"], &body["output_config"]["effort"]), (&thinking, &level));
        assert_eq!(body.get("temperature").is_some(), thinking == off);
    }
}

#[tokio::test]
async fn signed_thinking_goes_back_whole_and_in_order() {
    let mut subject = asked().await;
    let redacted = json!({ "type": "redacted_thinking", "data": "x" });
    let kept = [thinking("", "s1"), redacted, text("a"), thinking("more", "s2"), text("b")];
    let all = [&[thinking("unsigned", "")], &kept[..], &[thinking("last", "s3")]].concat();
    subject.push(&subject.answer(whole(all.into(), "end_turn")).await.unwrap().message);
    assert_eq!(subject.body().await["messages"][1]["content"], json!(kept));
}

#[tokio::test]
async fn refused_thinking_is_dropped_once_and_for_good() {
    let mut subject = asked().await;
    let refusal = || Played::refusal(400, "The block is bound to a different conversation.");
    let answer = |signature| whole(json!([thinking("hm", signature), text("ok")]), "end_turn");
    subject.push(&subject.answer(answer("old-seal")).await.unwrap().message);
    subject.push(&Message::user("more"));

    subject.queue(refusal());
    assert!(subject.answer(refusal()).await.unwrap_err().message.contains("is bound"));
    assert_eq!(subject.bodies().len(), 2);

    subject.queue(refusal());
    subject.push(&subject.answer(answer("new-seal")).await.unwrap().message);
    assert!(!subject.bodies()[1].to_string().contains("old-seal"));
    let next = subject.body().await.to_string();
    assert!(next.contains("new-seal") && !next.contains("old-seal"), "{next}");
}

#[tokio::test]
async fn a_paused_answer_is_sent_back_until_it_ends() {
    let subject = asked().await;
    let search = json!({ "type": "server_tool_use", "id": "s", "name": "web_search", "input": {} });
    subject.queue(whole(json!([text("a"), search]), "pause_turn"));
    subject.queue(whole(json!([text("b")]), "pause_turn"));
    let answer = subject.answer(whole(json!([text("c")]), "end_turn")).await.unwrap();
    assert_eq!((answer.message.text().as_str(), answer.stop), ("abc", Stop::End));
    let usage = Usage::new(21_u64, 9_u64).cache_read_tokens(6_u64).cache_write_tokens(12_u64);
    assert_eq!(answer.usage, Some(usage));
    let so_far = json!({ "role": "assistant", "content": [text("a"), search, text("b")] });
    assert_eq!(subject.bodies()[2]["messages"].as_array().unwrap()[1..], [so_far]);

    let paused = || whole(json!([text("a")]), "pause_turn");
    (0..8).for_each(|_| subject.queue(paused()));
    assert_eq!(subject.answer(paused()).await.unwrap().stop, Stop::Length);
}

#[tokio::test]
async fn odd_endings_are_told() {
    let subject = asked().await;
    let ended = async |reason| subject.answer(whole(json!([text("a")]), reason)).await;
    assert!(ended("model_context_window_exceeded").await.unwrap_err().is("context_overflow"));
    assert_eq!(ended("never_heard_of").await.unwrap().stop, Stop::End);
    assert!(ended("schema_enforcement_failed").await.unwrap_err().retryable);
    let orphan = sse([json!({ "type": "content_block_delta", "index": 3, "delta": text("a") })]);
    assert!(subject.answer(Played::reads([orphan])).await.unwrap_err().retryable);
}
