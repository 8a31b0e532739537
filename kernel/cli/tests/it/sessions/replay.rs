//! `sessions replay`. It runs with no key and no server. Crashed and compacted sessions are
//! replayed by the tests that make them.

use std::fs;

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::json;

use super::{newest, say, sessions};
use crate::support::{CommandExt, Project, assert_has};

#[test]
fn a_session_of_every_kind_of_turn_is_identical_and_nothing_runs() {
    let project = Project::new();
    project.write("other/file", "");
    let touch = || Reply::call("bash", json!({ "command": "touch made" }));
    let run = |replies: Vec<Reply>, arguments: &[&str], status| {
        project.run(&ModelServer::start(replies), arguments).expect(status);
    };
    let misfit = Reply::call("read_file", json!({ "path": 7, "other": 1 }));
    run(vec![touch(), misfit, Reply::text("denied")], &["one"], 0);
    run(vec![touch()], &["--continue", "--approval", "allow", "--max-steps", "1", "two"], 3);
    run(vec![Reply::error(400, "not now")], &["--continue", "--model", "other"], 1);
    for reply in [Reply::hang(), Reply::text_then_hang("half an ans")] {
        let server = ModelServer::start([reply]);
        let mut running = project.harness(&server).args(["--continue", "three"]).start();
        server.wait_for(1);
        running.signal(Signal::INT);
        running.wait().expect(130);
    }
    say(&project, &["--continue"]);
    say(&project, &["-C", "other", "--resume", &newest(&project), "elsewhere"]);
    fs::remove_file(project.path("made")).unwrap();

    let fork = sessions(&project, &["fork", &newest(&project)]).expect(0).stdout;
    let before = (project.logs(), project.events());
    assert_has(
        &sessions(&project, &["replay", fork.trim()]).expect(0).stdout,
        &["identical (turns: 7"],
    );
    assert_eq!((project.logs(), project.events()), before);
    assert!(!project.path("made").exists());
}

#[test]
fn a_saved_log_replays_elsewhere_and_shows_what_changed() {
    let (first, project) = (Project::linked(), Project::linked());
    first.call_tools([("list_dir", json!({ "path": "." })), ("no_such_tool", json!({}))]);
    let log = fs::read_to_string(&first.logs()[0]).unwrap();
    drop(first);
    project.write("saved.jsonl", &log);
    let replay = |more: &[&str]| sessions(&project, &[&["replay", "saved.jsonl"], more].concat());
    assert_has(&replay(&[]).expect(0).stdout, &["requests: 3"]);
    assert!(!project.home.join("sessions").exists());

    let differs = |more: &[&str], parts: &[&str]| assert_has(&replay(more).expect(1).stdout, parts);
    differs(&["--set", "prompt.text=Be rude."], &["turn 1, step 1", "system prompt", "+ Be rude."]);
    differs(&["--max-steps", "2"], &["turn 1, step 3", "step limit"]);
    let (before, last) = log.split_at(log.rfind(r#""type":"tool_result""#).unwrap());
    project.write(
        "saved.jsonl",
        before.to_owned() + &last.replacen(r#""text":""#, r#""text":"Old "#, 1),
    );
    differs(&[], &["turn 1, step 3", "message 5", "\"Old "]);

    project.write("saved.jsonl", log.replacen("{\"type\":\"step/end\"", "x", 1));
    replay(&[]).expect(1).says(&["damaged"]);
    project.write("saved.jsonl", "not a log\n");
    replay(&[]).expect(1).says(&["no turn"]);
    sessions(&project, &["replay", "absent.jsonl"]).expect(2).says(&["no file"]);
}

#[test]
fn a_turn_that_died_before_its_prompt_was_logged_is_identical() {
    let project = Project::linked();
    say(&project, &["one"]);
    say(&project, &["--continue", "two"]);
    let path = project.logs().remove(0);
    let log = fs::read_to_string(&path).unwrap();
    fs::write(&path, &log[..log.rfind(r#"{"type":"user/message""#).unwrap()]).unwrap();
    say(&project, &["--continue"]);
    sessions(&project, &["replay", &newest(&project)]).expect(0);
}

#[test]
fn a_cut_result_and_a_repaired_answer_are_identical() {
    let project = Project::linked();
    project.write("long", "a line of text\n".repeat(500));
    project.write("schema.json", r#"{"type":"object"}"#);
    let read = Reply::call("read_file", json!({ "path": "long" }));
    let server = ModelServer::start([read, Reply::text("not JSON"), Reply::text("{}")]);
    let flags = ["--set", "tools.max_result_bytes=1000", "--output-schema", "schema.json"];
    project.run(&server, &[&flags[..], &["go"]].concat()).expect(0);
    assert_has(&server.requests()[1].results()[0], &["[Cut:"]);
    sessions(&project, &[&["replay", &newest(&project)], &flags[..]].concat()).expect(0);
}
