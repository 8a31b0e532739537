//! Bytes to events: splits, line ends, endings and limits.

use harness_sdk::prelude::*;
use harness_seams::http::NETWORK;
use harness_seams::llm::{Event, Stop, Usage, error};
use harness_seams::message::{Text, ToolCall};
use harness_testkit::Reply;

use crate::support::{Chat, Played, sse};

const TEXT: &[u8] = include_bytes!("../fixtures/chat-text.sse");
const CALL: &[u8] = include_bytes!("../fixtures/chat-tool-call.sse");

fn hello() -> String {
    sse([Reply::delta(json!({ "content": "héllo" })), Reply::finish("stop")])
}

/// Checks that no split of `body` changes its answer.
async fn check_splits(chat: &Chat, body: &[u8]) {
    let whole = chat.answer(Played::reads([body])).await.unwrap();
    assert_eq!(chat.answer(Played::reads(body.chunks(1))).await.unwrap(), whole);
    for at in 0..body.len() {
        let split = chat.answer(Played::reads([&body[..at], &body[at..]])).await;
        assert_eq!(split.unwrap(), whole, "split at {at}");
    }
}

#[tokio::test]
async fn captured_text_survives_a_split_at_every_byte() {
    let chat = Chat::start().await;
    let answer = chat.answer(Played::reads([TEXT])).await.unwrap();
    assert_eq!(answer.message.text(), "The secret word in notes.txt is walnut.");
    assert_eq!(answer.usage, Some(Usage::new(815_u64, 10_u64).cache_read_tokens(792_u64)));
    check_splits(&chat, TEXT).await;
}

#[tokio::test]
async fn a_captured_call_survives_a_split_at_every_byte() {
    let chat = Chat::start().await;
    let answer = chat.answer(Played::reads([CALL])).await.unwrap();
    let id = "tueL3WwTFYLaa87HwSGGVKFt9EneEaoN";
    let call = ToolCall::new(id, "read_file", r#"{"path": "notes.txt"}"#);
    assert_eq!((Vec::from_iter(answer.message.calls()), answer.stop), (vec![&call], Stop::End));
    check_splits(&chat, CALL).await;
}

#[tokio::test]
async fn a_capture_cut_before_its_finish_reason_is_truncated() {
    let chat = Chat::start().await;
    let text = str::from_utf8(CALL).unwrap();
    let finish = text.find(r#""finish_reason":"tool_calls""#).unwrap();
    let finished = finish + text[finish..].find('\n').unwrap();
    for at in 0..CALL.len() {
        match chat.answer(Played::reads([&CALL[..at]])).await {
            Ok(_) => assert!(at >= finished, "cut at {at}"),
            Err(it) => {
                assert!(at < finished && it.is(error::TRUNCATED) && it.retryable, "{at}: {it}")
            }
        }
    }
}

#[tokio::test]
async fn every_framing_gives_the_same_text() {
    let chat = Chat::start().await;
    let noise = ": wait\n\nevent: ping\n\ndata:\n\nid: 1\nretry: 5\ndata: alive\n\n\
                 event: cost\ndata: {\"choices\":1}\n\ndata: {\"choices\":null,\"error\":null}\n\n";
    let lines = hello().replace(r#""delta""#, "\ndata: \"delta\"");
    for body in [
        lines.replace('\n', "\r\n"),
        lines.replace('\n', "\r"),
        format!("\u{feff}{}", hello()),
        hello().replace("data: ", "data:"),
        hello().trim_end().into(),
        format!("{noise}{}", hello()),
        format!("{}data: [DONE]\n\ndata: {{broken\n\n", hello()),
        json!({ "choices": [{ "message": { "content": "héllo" } }] }).to_string(),
    ] {
        let answer = chat.answer(Played::reads([&body])).await.unwrap();
        assert_eq!(answer.message.text(), "héllo", "{body}");
        check_splits(&chat, body.as_bytes()).await;
    }
}

#[tokio::test]
async fn the_deltas_of_one_read_are_one_event() {
    let word = |word| Reply::delta(json!({ "content": word }));
    let reads =
        [sse(["a", "b", "c"].map(word)), sse([word("d"), word("e"), Reply::finish("stop")])];
    let events = Chat::start().await.events(Played::reads(reads)).await.unwrap();
    assert_eq!(events[..2], ["abc", "de"].map(|text| Ok(Event::Text(Text::new(text)))));
    assert_eq!(events.len(), 3);
}

#[tokio::test]
async fn a_finished_answer_stands_if_the_body_stays_open_or_breaks() {
    let chat = Chat::start().await;
    let open = |body: String| Played { stays_open: true, ..Played::reads([body]) };
    let broken = |body: &str| {
        let mut played = Played::reads([body]);
        played.reads.push(Err(Error::new(NETWORK, "reset")));
        played
    };
    for played in [open(hello() + "data: [DONE]\n\n"), open(hello()), broken(&hello())] {
        assert_eq!(chat.answer(played).await.unwrap().message.text(), "héllo");
    }
    assert!(chat.answer(broken(&hello()[..90])).await.unwrap_err().is(NETWORK));
}

#[tokio::test]
async fn done_without_a_finish_reason_is_truncated() {
    let body = sse([Reply::delta(json!({ "content": "Hel" }))]) + "data: [DONE]\n\n";
    let failure = Chat::start().await.answer(Played::reads([body])).await.unwrap_err();
    assert!(failure.is(error::TRUNCATED), "{failure:?}");
}

#[tokio::test]
async fn endless_input_is_refused() {
    let chat = Chat::start().await;
    let mebibyte = "x".repeat(1 << 20);
    let calls = (0..1025).map(|index| json!({ "index": index }));
    for (start, again, limit) in [
        ("data: ", mebibyte.clone(), "32 MiB"),
        ("{", mebibyte.clone(), "32 MiB"),
        ("", format!("data: {mebibyte}\n"), "32 MiB"),
        ("", sse([Reply::delta(json!({ "reasoning": mebibyte }))]), "32 MiB"),
        ("", sse([Reply::delta(json!({ "tool_calls": Value::from_iter(calls) }))]), "1024 tool"),
    ] {
        let mut played = Played { stays_open: true, ..Played::reads([start]) };
        played.reads.extend(vec![Ok(Blob::from(again)); 33]);
        let failure = chat.answer(played).await.unwrap_err();
        assert!(failure.message.contains(limit) && !failure.retryable, "{failure}");
    }
}
