//! `sessions list`, `show`, `fork`, `export` and `delete`.

use std::fs;

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use super::{list, newest, say, sessions};
use crate::support::{CommandExt, Project, assert_has};

/// Saves a log of these events, numbered from 2, under this id.
fn save(project: &Project, id: &str, events: impl IntoIterator<Item = Value>) {
    let data = json!({ "format": 1, "id": id, "workspace": "/project" });
    let events = [json!({ "type": "session/start", "data": data })].into_iter().chain(events);
    let lines = events.zip(1..).map(|(mut event, seq)| {
        event["seq"] = json!(seq);
        format!("{event}\n")
    });
    project.write(project.home.join(format!("sessions/p/{id}.jsonl")), lines.collect::<String>());
}

fn said(parts: Value) -> Value {
    json!({ "type": "user/message", "message": { "role": "user", "parts": parts } })
}

fn text(text: &str) -> Value {
    said(json!([{ "type": "text", "text": text }]))
}

#[test]
fn an_id_may_be_shortened_while_it_stays_unique() {
    let project = Project::linked();
    for id in ["abc-123", "abd-456"] {
        save(&project, id, [text(id)]);
    }
    assert_has(&sessions(&project, &["show", "abc"]).expect(0).stdout, &["abc-123"]);
    assert_eq!(
        say(&project, &["--resume", "456", "go"]).contents("user").concat().get(..7),
        Some("abd-456")
    );
    for command in ["show", "fork", "export", "delete", "replay"] {
        sessions(&project, &[command, "ab"]).expect(2).says(&["fits 2 sessions", "abc-123"]);
        sessions(&project, &[command, "c-1"]).expect(2).says(&["no session `c-1`"]);
        sessions(&project, &[command, ""]).expect(2);
        sessions(&project, &[command]).expect(2);
    }
}

#[test]
fn a_huge_first_message_still_gives_a_title() {
    let project = Project::linked();
    save(&project, "big", [text(&"é\"\u{1}".repeat(100_000))]);
    assert!(list(&project)[0]["title"].as_str().unwrap().starts_with("é\"\u{1}é"));
}

#[test]
fn show_adds_up_each_step_turn_and_session() {
    let project = Project::linked();
    let event = |kind: &str, data: Value| json!({ "type": kind, "data": data });
    let usage = json!({ "input_tokens": 100, "output_tokens": 7 });
    let step = |step: u32| event("step/start", json!({ "step": step }));
    let answer = || event("assistant/message", json!({ "usage": usage }));
    let recorded = |cost: Value| {
        let spent = json!({ "usage": usage, "cost": cost });
        let route = json!({ "provider": "p", "model": "m" });
        let data = json!({ "route": route, "request": spent, "turn": spent, "session": spent });
        event("usage/recorded", data)
    };
    let turn = |turn: u32| event("turn/start", json!({ "turn": turn }));
    let first = [turn(1), step(1), recorded(json!(0.25)), answer(), step(2), recorded(json!(0.5))];
    let second = [turn(2), step(1), text("\x1b[2Jhi"), recorded(json!(null)), step(2), answer()];
    save(&project, "one", first.into_iter().chain(second));
    let shown = sessions(&project, &["show", "one"]).expect(0).stdout;
    assert_has(
        &shown,
        &[
            "step 1: 100 tokens in, 7 out, $0.2500",
            "200 tokens in, 14 out, $0.7500",
            "step 2: 100 tokens in, 7 out, cost unknown",
            "session: 400 tokens in, 28 out, cost unknown",
            "\\u{1b}[2Jhi",
        ],
    );
}

#[test]
fn an_export_keeps_content_as_text_and_compacted_originals() {
    let project = Project::linked();
    let markup = "````\n</pre><script>alert(1)</script>";
    let media = |kind: &str, data: &str| json!({ "type": "media", "media_type": kind, "data": data, "name": "\"><b>](x)" });
    let images =
        [media("image/png", "AAAA"), media("image/svg+xml", "BBBB"), media("image/gif", "\"x")];
    let mut summary = text("the summary");
    summary["replaces"] = json!({ "first": 2, "last": 3 });
    save(&project, "one", [text(markup), said(json!(images)), summary]);

    let markdown = sessions(&project, &["export", "one"]).expect(0).stdout;
    assert_has(&markdown, &[&format!("`````text\n{markup}\n`````\n"), "the summary", "\\<b\\>\\]"]);
    sessions(&project, &["export", "one", "-o", "out.html"]).expect(0);
    let html = String::from_utf8(project.read("out.html")).unwrap();
    assert_has(&html, &["default-src 'none'", "prefers-color-scheme", "&lt;script&gt;"]);
    assert!(!html.contains("<script") && !html.contains("<b>"));
    for document in [markdown, html] {
        assert_has(&document, &["data:image/png;base64,AAAA"]);
        assert_eq!(document.matches(";base64,").count(), 1);
    }
    sessions(&project, &["export", "one", "--format", "pdf"]).expect(2).says(&["markdown"]);
}

#[test]
fn a_session_in_use_can_be_forked_but_not_deleted() {
    let (project, server) = (Project::new(), ModelServer::start([Reply::hang()]));
    say(&project, &["one"]);
    let parent = newest(&project);
    let _running = project.harness(&server).args(["--continue", "two"]).start();
    server.wait_for(1);
    let before = project.events();
    sessions(&project, &["delete", &parent]).expect(1).says(&["in use"]);

    let fork = sessions(&project, &["fork", &parent]).expect(0).stdout;
    assert_eq!(fork, format!("{}\n", newest(&project)));
    assert_eq!(project.events()[0]["data"]["parent"], parent);
    assert_eq!(project.events()[1..], before[1..]);
    assert_eq!(
        say(&project, &["--resume", fork.trim()]).messages(),
        server.requests()[0].messages()
    );

    let early = sessions(&project, &["fork", &parent, "--turn", "1"]).expect(0).stdout;
    assert_eq!(say(&project, &["--resume", early.trim(), "2"]).contents("user"), ["one", "2"]);
    sessions(&project, &["fork", &parent, "--turn", "3"]).expect(2).says(&["no turn 3"]);
    assert_eq!(project.logs()[0].parent().unwrap().read_dir().unwrap().count(), 3);
}

#[test]
fn delete_takes_the_torn_file_and_the_artifacts_too() {
    let project = Project::new();
    project.call_tools([("bash", json!({ "command": "seq 100000" }))]);
    let (id, log) = (newest(&project), project.logs().remove(0));
    let artifacts = project.home.join("artifacts").join(&id);
    assert!(artifacts.exists());
    fs::write(log.with_extension("torn"), "{").unwrap();
    say(&project, &["another"]);
    sessions(&project, &["delete", &id[28..]]).expect(0);
    assert!(!log.exists() && !log.with_extension("torn").exists() && !artifacts.exists());
    assert_eq!(list(&project).len(), 1);
}
