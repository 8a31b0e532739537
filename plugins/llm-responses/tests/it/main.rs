//! The conformance suite, and what only this protocol has.

#![allow(clippy::unwrap_used)]

use harness_sdk::prelude::*;
use harness_seams::llm::{Stop, error};
use harness_seams::message::Message;
use harness_testkit::Wire;
use harness_testkit::conformance::adapter::{Played, Subject, sse};

#[tokio::test]
async fn it_keeps_the_contract() {
    harness_testkit::conformance::adapter::check(&harness_llm_responses::PLUGIN, Wire::Responses)
        .await
        .assert_passed();
}

async fn start() -> Subject {
    Subject::start(&harness_llm_responses::PLUGIN, Wire::Responses).await
}

fn event(kind: &str, field: &str, value: Value) -> Value {
    json!({ "type": format!("response.{kind}"), field: value })
}

fn reasoning(encrypted: Option<&str>) -> Value {
    json!({ "id": "rs_1", "type": "reasoning", "summary": [], "encrypted_content": encrypted })
}

fn said(content: Value) -> Value {
    json!({ "id": "msg_1", "type": "message", "role": "assistant", "status": "completed", "phase": "commentary", "content": [content] })
}

fn hello() -> Value {
    said(json!({ "type": "output_text", "text": "hello", "annotations": [] }))
}

/// What goes back after an answer whose items were `done` one by one and `listed` at its end.
async fn replayed(done: &[Value], listed: &[Value]) -> Value {
    let mut subject = start().await;
    let done = done.iter().map(|item| event("output_item.done", "item", item.clone()));
    let body = sse(done.chain([event("completed", "response", json!({ "output": listed }))]));
    subject.push(&subject.answer(Played::reads([body])).await.unwrap().message);
    subject.body().await["input"].take()
}

#[tokio::test]
async fn a_request_has_the_documented_form() {
    let mut subject = start().await;
    subject.request.header.system = Blob::new("Be brief.");
    subject.options = json!({ "effort": "low", "max_output_tokens": 1 });
    subject.push(&Message::user("hi"));
    let expected = concat!(
        r#"{"model":"m","stream":true,"store":false,"include":["reasoning.encrypted_content"],"#,
        r#""prompt_cache_key":"test","max_output_tokens":16,"#,
        r#""reasoning":{"effort":"low","summary":"auto"},"instructions":"Be brief.","#,
        r#""input":[{"type":"message","role":"user","content":[{"type":"input_text","text":"hi"}]}]}"#,
    );
    assert_eq!(str::from_utf8(&subject.sent().await.body.unwrap()).unwrap(), expected);
}

#[tokio::test]
async fn items_go_back_whole_and_in_order_wherever_they_came() {
    let call = json!({ "id": "fc_1", "type": "function_call", "status": "completed", "call_id": "a", "name": "f", "arguments": "{}" });
    let all = [reasoning(Some("x")), hello(), call.clone()];
    assert_eq!(replayed(&all, &[]).await, json!(all));
    assert_eq!(replayed(&[], &all).await, json!(all));
    assert_eq!(replayed(&[reasoning(None), hello(), call], &all).await, json!(all));
}

#[tokio::test]
async fn reasoning_that_would_be_refused_stays_out() {
    assert_eq!(replayed(&[hello(), reasoning(Some("x"))], &[]).await, json!([hello()]));
    let mut bare = hello();
    bare.as_object_mut().unwrap().remove("id");
    assert_eq!(replayed(&[reasoning(None), hello()], &[]).await, json!([bare]));
}

#[tokio::test]
async fn what_was_never_finished_is_kept_but_not_run() {
    let call = json!({ "type": "function_call", "call_id": "a", "name": "f" });
    let body = sse([
        event("output_text.delta", "delta", json!("Hel")),
        event("output_item.added", "item", call),
        event("function_call_arguments.delta", "delta", json!("{}")),
        event("completed", "response", json!({})),
    ]);
    let message = start().await.answer(Played::reads([body])).await.unwrap().message;
    assert_eq!(message.text(), "Hel");
    assert!(message.calls().next().unwrap().defect.as_ref().unwrap().cut);
}

#[tokio::test]
async fn a_refusal_and_an_unreported_cut_are_noticed() {
    let mut subject = start().await;
    subject.options = json!({ "max_output_tokens": 20 });
    for (item, tokens, stop) in [
        (hello(), 19, Stop::End),
        (hello(), 20, Stop::Length),
        (said(json!({ "type": "refusal", "refusal": "hello" })), 1, Stop::Refusal),
    ] {
        let usage = json!({ "output_tokens": tokens });
        let body = json!({ "status": "completed", "output": [item], "usage": usage });
        let answer = subject.answer(Played::reads([body.to_string()])).await.unwrap();
        assert_eq!((answer.stop, answer.message.text().as_str()), (stop, "hello"));
    }
}

#[tokio::test]
async fn an_error_is_judged_by_its_own_words() {
    let subject = start().await;
    let cause = json!({ "code": "context_length_exceeded", "message": "no" });
    for report in [
        json!({ "type": "error", "code": cause["code"], "message": "no" }),
        json!({ "type": "error", "error": cause }),
        event(
            "failed",
            "response",
            json!({ "instructions": "Mind the rate limit.", "error": cause }),
        ),
    ] {
        let failure = subject.answer(Played::reads([sse([report])])).await.unwrap_err();
        assert!(failure.is(error::OVERFLOW) && failure.message.ends_with(": no"), "{failure}");
    }
}
