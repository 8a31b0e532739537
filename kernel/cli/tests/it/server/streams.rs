//! Clients that resume a stream, join it late or read it slowly.

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use super::client::written;
use super::{Served, plain, steps};
use crate::support::assert_has;

#[test]
fn a_stream_resumes_within_a_message_and_its_turn_outlives_the_client() {
    let (project, model) = plain("");
    let server = Served::start(&project, &model);
    let mut stream = server.stream(json!({ "text": "halfway" }));
    assert_has(&stream.head, &["text/event-stream"]);
    let session = stream.session();
    // The text may have come before the stream began, and is then given with the whole message.
    let before = stream.until("request/header");
    model.wait_for(1);
    drop(stream);
    server
        .send("POST /api/chat", json!({ "text": "more", "sessionId": session }))
        .fails(409, "a turn is running");
    assert_eq!(server.get("/api/sessions")["items"][0]["status"], "running");
    let last = before.last().unwrap().id.as_deref().unwrap();
    let mut resumed = server
        .with("last-event-id", last)
        .stream(json!({ "text": "halfway", "sessionId": session }));
    assert_eq!(server.delete(&format!("/api/chat/{session}"))["status"], "cancelled");
    let after = resumed.until("done");
    assert_eq!(after.last().unwrap().data["status"], "cancelled");
    let numbers =
        Vec::from_iter(before.iter().chain(&after).filter_map(|it| it.data["seq"].as_u64()));
    assert_eq!(numbers, Vec::from_iter(1..=numbers.len() as u64));
    assert_eq!(steps(&model).len(), 1);

    let whole =
        server.stream(json!({ "text": "say 漢字 and more", "sessionId": session })).until("done");
    assert_eq!(
        (written(&whole), &whole.last().unwrap().data["text"]),
        ("漢字 and more".into(), &json!("漢字 and more"))
    );
    for (at, event) in whole.iter().enumerate().filter(|(_, it)| it.id.is_some()) {
        let rest =
            server.with("last-event-id", event.id.as_ref().unwrap()).follow(&session).until("done");
        assert_eq!(written(&whole[..=at]) + &written(&rest), "漢字 and more", "after {event:?}");
    }
    server.post("/api/chat", json!({ "text": "later", "sessionId": session }));
    let again = server
        .with("last-event-id", whole[2].id.as_ref().unwrap())
        .stream(json!({ "text": "", "sessionId": session }))
        .until("done");
    assert_eq!(
        (written(&again), &again.last().unwrap().data),
        (written(&whole), &whole.last().unwrap().data)
    );
    server.with("last-event-id", "x").follow(&session).fails(400, "not the id of an event");
}

#[test]
fn a_stream_that_resumes_across_another_try_gets_the_text_from_its_start() {
    let (project, _) = plain("");
    let cut = Reply::chunks([Reply::delta(json!({ "content": "Void" }))]).then_break();
    let model = ModelServer::start([cut, Reply::text("The real answer")]);
    let server = Served::run(
        project
            .harness(&model)
            .env("HARNESS_SERVER_API_KEY", super::ADMIN)
            .env("HARNESS_LLM_RETRY_MAX_TRIES", "2"),
    );
    let session = server.chat("go", json!({}))["sessionId"].take();
    let session = session.as_str().unwrap();
    let header = server.follow(session).until("request/header").pop().unwrap().id.unwrap();
    let rest = server.with("last-event-id", &format!("{header}.4")).follow(session).until("done");
    let delta = rest.iter().find(|it| it.name == "assistant/delta").unwrap();
    assert_eq!(delta.data["data"], json!({ "text": "The real answer", "offset": 0 }));
}

#[test]
fn a_client_that_reads_nothing_holds_up_no_turn_and_then_misses_no_text() {
    let (project, _) = plain("");
    let piece = "0123456789".repeat(100);
    let deltas =
        Vec::from_iter(std::iter::repeat_n(Reply::delta(json!({ "content": piece })), 6000));
    let model =
        ModelServer::start([Reply::chunks(deltas.into_iter().chain([Reply::finish("stop")]))]);
    let server = Served::start(&project, &model);
    let mut stream = server.stream(json!({ "text": "go" }));
    let session = stream.session();
    assert_eq!(server.get(&format!("/api/chat/{session}?wait=true"))["status"], "completed");
    assert!(written(&stream.until("done")) == piece.repeat(6000));
}

#[test]
fn a_client_that_joins_in_a_pause_gets_the_text_so_far_once() {
    let (project, model) = plain("");
    let server = Served::start(&project, &model);
    let mut first = server.stream(json!({ "text": "halfway" }));
    let session = first.session();
    let text_so_far = |stream: &mut super::client::Response| {
        let mut events = Vec::new();
        while written(&events) != "First half" {
            events.extend(stream.until("assistant/delta"));
        }
    };
    text_so_far(&mut first);
    let mut late = server.follow(&session);
    text_so_far(&mut late);
    server.delete(&format!("/api/chat/{session}"));
    assert_eq!(written(&late.until("done")), "");
}
