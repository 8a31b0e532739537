//! The log on disk, and going on from it.

mod commands;
mod crashes;
mod rebuilding;
mod replay;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use harness_testkit::{ModelServer, Reply, Request};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{CommandExt, Project, Ran, assert_has, wait_until};

/// Runs a turn that is answered at once, and gives its request.
fn say(project: &Project, arguments: &[&str]) -> Request {
    let server = ModelServer::start([Reply::text("réponse")]);
    project.run(&server, arguments).expect(0);
    server.requests().remove(0)
}

fn list(project: &Project) -> Vec<Value> {
    serde_json::from_str(&project.run_alone(&["sessions", "list", "--json"]).expect(0).stdout)
        .unwrap()
}

/// The newest session's id.
fn newest(project: &Project) -> String {
    project.logs().last().unwrap().file_stem().unwrap().to_str().unwrap().into()
}

fn sessions(project: &Project, arguments: &[&str]) -> Ran {
    project.command().arg("sessions").args(arguments).ran()
}

#[test]
fn a_continued_request_extends_the_last_and_a_changed_one_begins_an_epoch() {
    let project = Project::new();
    let (first, second) = (say(&project, &["one"]), say(&project, &["--continue", "two"]));
    assert_eq!(second.contents("user"), ["one", "two"]);
    assert_eq!(
        (&first.body["tools"], first.messages()),
        (&second.body["tools"], &second.messages()[..2])
    );
    say(&project, &["--continue", "--model", "other", "three"]);

    let headers: Vec<_> =
        project.events().into_iter().filter(|event| event["type"] == "request/header").collect();
    assert_eq!(headers.len(), 2);
    assert_eq!(headers[0]["data"]["system"], first.system());
    assert_eq!(headers[0]["data"]["tools"][0], first.body["tools"][0]["function"]);
    assert_eq!(
        (&headers[1]["data"]["epoch"], &headers[1]["data"]["changed"]),
        (&json!(2), &json!(["route"]))
    );
}

#[test]
fn continue_takes_this_workspaces_latest_and_resume_any() {
    let project = Project::new();
    project.write("other/file", "");
    say(&project, &["old"]);
    say(&project, &["new\nhere"]);
    say(&project, &["-C", "other", "elsewhere"]);
    let sessions = list(&project);
    assert_eq!(
        Vec::from_iter(sessions.iter().map(|each| &each["title"])),
        ["elsewhere", "new here", "old"]
    );
    assert_eq!(sessions[0]["workspace"], project.path("other").to_str().unwrap());

    assert_eq!(say(&project, &["--continue", "more"]).contents("user"), ["new\nhere", "more"]);
    let old = sessions[2]["id"].as_str().unwrap();
    assert_eq!(say(&project, &["--resume", old, "more"]).contents("user"), ["old", "more"]);
    assert_has(&project.run_alone(&["sessions", "list"]).expect(0).stdout, &[old]);
}

#[test]
fn nothing_to_go_on_with_is_bad_usage_and_logs_nothing() {
    let (project, server) = (Project::new(), ModelServer::start([]));
    project.run(&server, &["--continue", "go"]).expect(2).says(&["no session to continue"]);
    project
        .run(&server, &["--resume", "../x", "go"])
        .expect(2)
        .says(&["no session `../x`", "sessions list"]);
    project
        .run_alone(&["--provider", "openai", "--model", "m", "go"])
        .expect(2)
        .says(&["OPENAI_API_KEY"]);
    assert!(project.logs().is_empty());

    say(&project, &["one"]);
    let before = project.events();
    project.run(&server, &["--continue"]).expect(2).says(&["nothing to go on with"]);
    assert_eq!(project.events(), before);
}

#[test]
fn a_failed_request_is_tried_again_by_continue_alone() {
    let project = Project::new();
    project.run(&ModelServer::start([Reply::error(400, "not now")]), &["one"]).expect(1);
    assert_eq!(say(&project, &["--continue"]).contents("user"), ["one"]);
}

#[test]
fn a_command_that_was_interrupted_is_answered_and_not_run_again() {
    for signal in [Signal::INT, Signal::KILL] {
        let project = Project::new();
        let bash = |command: &str| ("bash", json!({ "command": command }));
        let server = ModelServer::start([Reply::calls([
            bash("echo x >> runs; sleep 30"),
            bash("touch second"),
        ])]);
        let mut run = project.harness(&server).args(["--approval", "allow", "go"]).start();
        wait_until("the command runs", || {
            fs::read(project.path("runs")).is_ok_and(|runs| !runs.is_empty())
        });
        run.signal(signal);
        assert_eq!(run.wait().status, (signal == Signal::INT).then_some(130));

        let results = say(&project, &["--approval", "allow", "--continue", "go on"]).results();
        assert_has(&results[0], &["interrupted"]);
        assert_has(&results[1], &["interrupted", "not started"]);
        assert!(project.read("runs") == b"x\n" && !project.path("second").exists());
        let ends = project.events().into_iter().filter(|event| event["type"] == "turn/end");
        let first = if signal == Signal::INT { "cancelled" } else { "interrupted" };
        assert_eq!(
            Vec::from_iter(ends.map(|event| event["data"]["status"].clone())),
            [first, "completed"]
        );
    }
}

#[test]
fn a_torn_last_line_is_set_aside_and_nothing_else_is_lost() {
    let inside_a_character = |log: &[u8]| log.iter().rposition(|byte| *byte == 0xc3).unwrap() + 1;
    type Cut = fn(&[u8]) -> usize;
    let cuts: [(Cut, bool, usize); 3] = [
        (|log| log.len() - 1, false, 2),
        (|log| log.len() - 10, true, 2),
        (inside_a_character, true, 1),
    ];
    for (cut, is_torn, answers) in cuts {
        let project = Project::new();
        say(&project, &["one"]);
        let path = project.logs().remove(0);
        let log = fs::read(&path).unwrap();
        fs::write(&path, &log[..cut(&log)]).unwrap();
        say(&project, &["--continue", "two"]);
        let last = say(&project, &["--continue", "three"]);

        assert_has(&last.contents("user").join(" "), &["one", "two", "three"]);
        assert_eq!(last.contents("assistant").len(), answers);
        assert_eq!(path.with_extension("torn").exists(), is_torn);
        assert!(project.events().iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
    }
}

#[test]
fn damage_in_the_middle_is_reported_and_unknown_events_are_skipped() {
    let project = Project::new();
    say(&project, &["one"]);
    let path = project.logs().remove(0);
    let log = fs::read_to_string(&path).unwrap();
    fs::write(
        &path,
        log.replacen("{\"type\":\"step/start\"", "garbage", 1).replacen(
            "step/end",
            "someone/else",
            1,
        ),
    )
    .unwrap();
    let server = ModelServer::start([Reply::text("done")]);
    project.run(&server, &["--continue", "two"]).expect(0).says(&["unreadable", ".jsonl:3"]);
    assert_eq!(server.requests()[0].contents("user"), ["one", "two"]);
}

#[test]
fn a_log_of_a_newer_format_is_left_alone() {
    let project = Project::new();
    say(&project, &["one"]);
    let path = project.logs().remove(0);
    let newer =
        fs::read_to_string(&path).unwrap().replace("\"format\":1", "\"format\":2") + "partial";
    fs::write(&path, &newer).unwrap();
    project
        .run(&ModelServer::start([]), &["--continue", "two"])
        .expect(1)
        .says(&["format 2", "update harness"]);
    assert_eq!(fs::read_to_string(&path).unwrap(), newer);
}

#[test]
fn a_session_has_one_writer_and_one_reader() {
    let (project, server) = (Project::new(), ModelServer::start([Reply::hang()]));
    let mut first = project.harness(&server).arg("one").start();
    server.wait_for(1);
    let (id, before) = (list(&project)[0]["id"].as_str().unwrap().to_owned(), project.events());
    project.run(&server, &["--resume", &id, "two"]).expect(1).says(&["in use by another run"]);
    assert_eq!(project.events(), before);
    first.signal(Signal::KILL);
    first.wait();
    assert_has(
        &say(&project, &["--resume", &id, "two"]).contents("user").join(" "),
        &["one", "two"],
    );
    assert_eq!(project.logs()[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_log_that_cannot_be_written_stops_the_turn_before_any_request() {
    let (project, server) = (Project::new(), ModelServer::start([]));
    project.write(project.home.join("sessions"), "a file is in the way");
    project.run(&server, &["go"]).expect(1).says(&["cannot write the session log", "HARNESS_HOME"]);
    assert!(server.requests().is_empty());
}
