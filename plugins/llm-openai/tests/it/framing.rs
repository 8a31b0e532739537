//! Bytes to events: splits, line ends, endings and limits.

use harness_sdk::prelude::*;
use harness_seams::http::NETWORK;
use harness_seams::llm::{Event, error};
use harness_seams::message::Text;
use harness_testkit::Reply;

use crate::support::{Played, sse, start};

fn hello() -> String {
    sse([Reply::delta(json!({ "content": "héllo" })), Reply::finish("stop")])
}

#[tokio::test]
async fn every_framing_gives_the_same_text() {
    let chat = start().await;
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
        chat.check_splits(body.as_bytes()).await;
    }
}

#[tokio::test]
async fn the_deltas_of_one_read_are_one_event() {
    let word = |word| Reply::delta(json!({ "content": word }));
    let reads =
        [sse(["a", "b", "c"].map(word)), sse([word("d"), word("e"), Reply::finish("stop")])];
    let events = start().await.events(Played::reads(reads)).await.unwrap();
    assert_eq!(events[..2], ["abc", "de"].map(|text| Ok(Event::Text(Text::new(text)))));
    assert_eq!(events.len(), 3);
}

#[tokio::test]
async fn a_finished_answer_stands_if_the_body_stays_open_or_breaks() {
    let chat = start().await;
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
    let failure = start().await.answer(Played::reads([body])).await.unwrap_err();
    assert!(failure.is(error::TRUNCATED), "{failure:?}");
}

#[tokio::test]
async fn pings_without_end_are_refused() {
    let mut played = Played { stays_open: true, ..Played::reads([": ping\n\n"]) };
    played.reads.extend(vec![Ok(Blob::from(format!(": {}\n\n", "x".repeat(1 << 20)))); 1024]);
    let failure = start().await.answer(played).await.unwrap_err();
    assert!(failure.message.contains("1024 MiB"), "{failure:?}");
}

#[tokio::test]
async fn endless_input_is_refused() {
    let chat = start().await;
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
