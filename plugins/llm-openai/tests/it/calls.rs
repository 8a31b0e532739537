//! Tool calls, as servers really stream them.

use std::collections::HashSet;

use harness_sdk::prelude::*;
use harness_seams::message::{Message, ToolCall};

use crate::support::{Played, Subject, start};

/// One delta of a call: `[index, id, name, arguments]`, each of which may be null.
fn delta(row: &Value) -> Value {
    let function = json!({ "name": row[2], "arguments": row[3] });
    json!({ "tool_calls": [{ "index": row[0], "id": row[1], "function": function }] })
}

async fn message(chat: &Subject, rows: &Value, reason: &str) -> Message {
    let deltas = rows.as_array().unwrap().iter().map(delta);
    chat.answer(Played::deltas(deltas, reason)).await.unwrap().message
}

/// `id name arguments`, with `new` for an id that was made up.
fn describe(call: &ToolCall) -> String {
    let id = if call.id.starts_with("call_") { "new" } else { &call.id };
    let defect = call.defect.as_ref().map_or("", |it| if it.cut { " cut" } else { " malformed" });
    format!("{id} {} {}{defect}", call.name, call.arguments)
}

async fn check(reason: &str, cases: &[(Value, &str)]) {
    let chat = start().await;
    for (rows, expected) in cases {
        let message = message(&chat, rows, reason).await;
        assert_eq!(Vec::from_iter(message.calls().map(describe)).join(", "), *expected, "{rows}");
        let mut ids = HashSet::new();
        assert!(message.calls().all(|call| ids.insert(&call.id)));
    }
}

const X: &str = r#"{"x":1}"#;
const Y: &str = r#"{"y":2}"#;

#[tokio::test]
async fn deltas_find_their_call() {
    let both = r#"a f {"x":1}, b g {"y":2}"#;
    let one = r#"a f {"x":1}"#;
    check(
        "stop",
        &[
            (json!([[0, "a", "f", "{\"x\""], [1, "b", "g", Y], [0, null, null, ":1}"]]), both),
            (json!([[null, "a", "f", X], [null, "b", "g", ""], [null, null, null, Y]]), both),
            (json!([[null, "a", "f", ""], [null, "b", "g", Y], [null, "a", null, X]]), both),
            (json!([[0, "a", "f", X], [0, "b", "g", ""], [0, null, null, Y]]), both),
            (json!([["0", "a", "f", X], [-1, "b", "g", Y]]), both),
            (json!([[0, "a", "f", "{\"x\""], [0, "a", "f", ":1"], [0, "", "", "}"]]), one),
            (json!([[0, null, null, "{\"x\""], [0, "a", "f", ":1}"]]), one),
            (json!([[0, "a", "f", "{\"x\""], [0, "z", null, ":1}"]]), one),
            (json!([[0, "a", "f", "{\"x\""], [1, "a", null, ":1}"]]), one),
            (json!([[0, "a", "f", X], [0, "a", "f", X], [0, "a", "f", ""]]), one),
            (json!([[0, "a", "f", X], [1, null, "", ""]]), one),
        ],
    )
    .await;
}

#[tokio::test]
async fn missing_and_repeated_ids_are_replaced() {
    check(
        "tool_calls",
        &[
            (json!([[0, null, "f", X], [1, "", "f", Y]]), r#"new f {"x":1}, new f {"y":2}"#),
            (
                json!([[null, null, "f", X], [null, null, "f", Y]]),
                r#"new f {"x":1}, new f {"y":2}"#,
            ),
            (json!([[0, null, "f", ""], [0, null, "g", Y]]), r#"new f {}, new g {"y":2}"#),
            (json!([[0, "a", "f", X], [1, "a", "f", X]]), r#"a f {"x":1}, new f {"x":1}"#),
            (json!([[0, "a", "f", X], [0, "a", "f", Y]]), r#"a f {"x":1}, new f {"y":2}"#),
            (json!([[0, 7, "f", X]]), r#"7 f {"x":1}"#),
        ],
    )
    .await;
}

#[tokio::test]
async fn an_id_from_an_earlier_step_is_replaced() {
    let mut chat = start().await;
    let rows = json!([[0, "a", "f", "{}"]]);
    for expected in ["a f {}", "new f {}", "new f {}"] {
        let message = message(&chat, &rows, "tool_calls").await;
        assert_eq!(describe(message.calls().next().unwrap()), expected);
        chat.push(&message);
    }
}

#[tokio::test]
async fn arguments_are_kept_or_refused_but_never_repaired() {
    let with = |arguments: Value| json!([[0, "a", "f", arguments]]);
    check(
        "stop",
        &[
            (with(json!({ "x": 1 })), r#"a f {"x":1}"#),
            (with(json!(null)), "a f {}"),
            (with(json!(" ")), "a f {}"),
            (with(json!(r#"{"x":"first ha"#)), "a f {} cut"),
            (with(json!(r#"{"x":1"#)), "a f {} cut"),
            (with(json!(r#"{"x":1,}"#)), "a f {} malformed"),
            (with(json!(r#"{"x":1}{"y":2}"#)), "a f {} malformed"),
            (with(json!(r#"{"x":"\ud83d"}"#)), "a f {} malformed"),
            (with(json!("[1]")), "a f {} malformed"),
            (with(json!([1])), "a f {} malformed"),
            (with(json!("null")), "a f {} malformed"),
        ],
    )
    .await;
}

#[tokio::test]
async fn the_last_call_of_a_stopped_answer_is_cut_even_if_it_parses() {
    for reason in ["length", "content_filter"] {
        check(
            reason,
            &[
                (json!([[0, "a", "f", X], [1, "b", "g", Y]]), r#"a f {"x":1}, b g {} cut"#),
                (json!([[0, "a", "f", ""]]), "a f {} cut"),
            ],
        )
        .await;
    }
}

#[tokio::test]
async fn a_defect_keeps_what_was_received() {
    let message = message(&start().await, &json!([[0, "a", "f", "{oops}"]]), "stop").await;
    let defect = message.calls().next().unwrap().defect.as_ref().unwrap();
    assert_eq!(defect.received, "{oops}");
    assert!(defect.reason.contains("column 2"), "{}", defect.reason);
}

#[tokio::test]
async fn each_call_of_a_whole_completion_is_its_own() {
    let call = json!({ "function": { "name": "f", "arguments": "" } });
    let body =
        json!({ "choices": [{ "message": { "content": null, "tool_calls": [call, call] } }] });
    let answer = start().await.answer(Played::reads([body.to_string()])).await.unwrap();
    assert_eq!(Vec::from_iter(answer.message.calls().map(describe)), ["new f {}", "new f {}"]);
}
