//! Kills, a full disk, and damaged logs.

use std::collections::HashSet;
use std::fs;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use harness_testkit::{ModelServer, Reply, Request};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{newest, say, sessions};
use crate::support::{CommandExt, Project, assert_has};

/// A step that leaves `mark` in the file `runs` each time it is run.
fn marking(mark: &str) -> Reply {
    let command = format!("echo {mark} >> runs; echo did {mark}");
    Reply::calls([("bash", json!({ "command": command })), ("list_dir", json!({ "path": "." }))])
}

fn whole_events(project: &Project) -> Vec<Value> {
    let log = project.logs().first().map(|log| fs::read(log).unwrap()).unwrap_or_default();
    log.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

#[track_caller]
fn assert_keeps(request: &Request, events: &[Value]) {
    for event in events.iter().filter(|event| event["type"] == "tool/result") {
        let result = &event["message"]["parts"][0];
        let sent = request.messages().iter().find(|sent| sent["tool_call_id"] == result["call_id"]);
        assert_eq!(sent.unwrap()["content"], result["text"]);
    }
}

/// Kills one session's process `kills` times. Each run is the check of the kill before it.
fn kill_often(seed: u64, kills: usize) {
    let (project, mut random) = (Project::linked(), fastrand::Rng::with_seed(seed));
    let mut last: Vec<Value> = Vec::new();
    for round in 0..=kills {
        let (sender, accepted) = mpsc::channel();
        let (mut steps, last_step) = (0.., random.usize(1..6));
        // The script is never asked about a request that a provider would refuse.
        let server = ModelServer::with(move |request| {
            let _ = sender.send(request.clone());
            match steps.next().unwrap() {
                step if step < last_step => marking(&format!("{round}.{step}")),
                _ => Reply::text("done for now"),
            }
        });
        let before = whole_events(&project);
        let mut command = project.harness(&server);
        command.args(["--approval", "allow"]).args((round > 0).then_some("--continue"));
        let is_done = before.last().is_none_or(|event| event["type"] == "turn/end");
        let mut run = command.args((is_done || random.bool()).then_some("go on")).start();
        let Ok(first) = accepted.recv_timeout(Duration::from_secs(60)) else {
            panic!("seed {seed}, round {round}: {:?}", run.wait());
        };
        assert!(first.messages().starts_with(&last), "seed {seed}, round {round}");
        assert_keeps(&first, &before);

        // As many kills land in the first millisecond as in the next thirty.
        std::thread::sleep(Duration::from_micros(2f64.powf(5.0 + random.f64() * 11.0) as u64));
        run.signal(Signal::KILL);
        run.wait();
        last = accepted.try_iter().last().unwrap_or(first).messages().to_vec();
    }
    let runs = fs::read_to_string(project.path("runs")).unwrap_or_default();
    let mut marks = HashSet::new();
    assert!(runs.lines().all(|mark| marks.insert(mark)), "seed {seed} ran a call twice:\n{runs}");
    assert!(whole_events(&project).iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
    sessions(&project, &["replay", &newest(&project)]).expect(0);
}

#[test]
fn two_hundred_kills_lose_no_step_and_rerun_nothing() {
    std::thread::scope(|scope| {
        for seeds in [0..5, 5..10] {
            scope.spawn(|| seeds.for_each(|seed| kill_often(seed, 20)));
        }
    });
}

#[test]
fn a_full_disk_stops_the_turn_before_the_next_action() {
    // In blocks of 512 bytes: the log fills up at a different event each time.
    for blocks in [1, 40, 41, 42, 43] {
        let (project, mut files) = (Project::linked(), 0..);
        let server = ModelServer::with(move |_| {
            let path = format!("file-{}", files.next().unwrap());
            Reply::call("write_file", json!({ "path": path, "content": "x" }))
        });
        let harness = project.harness(&server);
        let mut limited = Command::new("sh");
        limited.args(["-c", &format!(r#"ulimit -f {blocks}; exec "$@" go"#), "sh"]);
        limited.arg(harness.get_program()).args(harness.get_args()).current_dir(&project.workspace);
        limited.env_clear().envs(harness.get_envs().filter_map(|(key, value)| Some((key, value?))));
        limited.ran().expect(1).says(&["cannot write the session log", "free some space"]);

        let events = project.events();
        let count = |kind: &str| events.iter().filter(|event| event["type"] == kind).count();
        assert!(server.requests().len() <= count("step/start"));
        assert!(project.workspace.read_dir().unwrap().count() <= count("tool/call"));
        assert_keeps(&say(&project, &["--continue", "go on"]), &events);
    }
}

#[test]
fn whichever_line_is_damaged_the_rest_is_kept_and_the_request_is_valid() {
    let project = Project::linked();
    let server = ModelServer::start([marking("a"), marking("b"), Reply::text("the end")]);
    project.run(&server, &["--approval", "allow", "the task"]).expect(0);
    let (path, events) = (project.logs().remove(0), project.events());
    let log = fs::read_to_string(&path).unwrap();
    let damages: [fn(&str) -> String; 3] = [
        |_| String::new(),
        |line| "\0".repeat(line.len()),
        |line| line.replacen(r#""role":""#, r#""role":"x"#, 1),
    ];
    for (index, event) in events.iter().enumerate() {
        let is_needed = event.get("message").is_some();
        let is_once = index == 0 || event["type"] == "request/header";
        for damage in &damages[..if is_needed { 3 } else { 2 * usize::from(is_once) }] {
            let lines = log.split_inclusive('\n').enumerate();
            let lines =
                lines.map(|(at, line)| if at == index { damage(line) } else { line.into() });
            fs::write(&path, lines.collect::<String>()).unwrap();
            let server = ModelServer::start([Reply::text("one"), Reply::text("two")]);
            project.run(&server, &["--continue", "go on"]).expect(0).says(&["damaged"]);
            let first = server.requests().remove(0);
            assert_eq!(first.messages()[1]["role"], "user");
            let sent = first.body["messages"].to_string();
            for kept in events.iter().filter(|other| *other != event) {
                if let Some(text) = kept["message"]["parts"][0]["text"].as_str() {
                    assert_has(&sent, &[json!(text).to_string().trim_matches('"')]);
                }
            }
            let again = project.run(&server, &["--continue", "more"]).expect(0);
            assert!(!again.stderr.contains("mending"), "{again:?}");
            assert!(server.requests()[1].messages().starts_with(first.messages()));
        }
    }
    assert_eq!(project.read("runs"), b"a\nb\n");
}

#[test]
fn the_frozen_sample_resumes_to_the_same_request() {
    let project = Project::new();
    let sample = include_str!("../../fixtures/format-1.jsonl");
    project.write(project.home.join("sessions/project/sample.jsonl"), sample);
    let expected: Vec<Value> =
        serde_json::from_str(include_str!("../../fixtures/format-1.messages.json")).unwrap();
    assert_eq!(say(&project, &["--resume", "sample", "And now?"]).messages()[1..], expected);
}
