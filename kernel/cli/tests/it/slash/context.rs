//! `/context` and `/compact`.

use std::io::Write;
use std::process::Stdio;

use harness_testkit::{ModelServer, Reply, Request};
use rustix::process::Signal;
use serde_json::json;

use super::{ANSWERED, Person, piped};
use crate::support::{CommandExt, Project, assert_has};

const NOTE: &str = "[The user removed this from the context.]";

fn text_of(request: &Request) -> String {
    String::from_utf8(request.raw.clone()).unwrap()
}

fn reading() -> Reply {
    Reply::calls(["big.txt", "small.txt"].map(|path| ("read_file", json!({ "path": path }))))
}

fn project() -> Project {
    let project = Project::linked();
    project.write("big.txt", "plenty of words\n".repeat(1000));
    project.write("small.txt", "few");
    project
}

fn logged(project: &Project, kind: &str) -> usize {
    project.events().iter().filter(|event| event["type"] == kind).count()
}

#[test]
fn the_window_is_shown_by_item_and_a_result_is_dropped() {
    let project = project();
    project.write("note.txt", "attached words");
    let server = ModelServer::start([reading(), Reply::text("seen"), Reply::text("fine")]);
    let mut command = project.harness(&server);
    command.args(["--context-window", "50000", "-a", "note.txt"]);
    let lines = [
        "/context",
        "look",
        "/context",
        "/context drop 3 99",
        "/context drop",
        "/context drop 3",
        "/context",
        "next",
    ];
    let ran = piped(&project, &mut command, &lines).expect(1);
    let tables = Vec::from_iter(ran.stdout.split("About ").skip(1));
    assert_has(tables[0], &["of 50.0k tokens", "system prompt", " tools"]);
    assert_has(
        tables[1],
        &["you: look", "file: note.txt", "██████ read_file big.txt", "answer: seen"],
    );
    assert_has(tables[1], &["Dropped 1 item"]);
    assert!(!tables[2].contains("big.txt") && tables[2].contains("\n4 "), "{}", tables[2]);
    ran.says(&["no item `99`, so none was dropped", "say which items"]);

    let results = server.requests()[2].results();
    assert_eq!(results[0], NOTE);
    assert_has(&results[1], &["few"]);
}

#[test]
fn whatever_is_dropped_every_wire_takes_the_rest() {
    for provider in ["openai", "openai-responses", "anthropic"] {
        let project = project();
        let mut steps = 0;
        let server = ModelServer::with(move |_| {
            steps += 1;
            let write = json!({ "path": "out.txt", "content": "written out ".repeat(100) });
            match steps {
                1 => reading().reasoning("private thoughts"),
                2 => Reply::call("write_file", write).reasoning("private thoughts"),
                3 => Reply::text("first answer").reasoning("private thoughts"),
                _ => Reply::text("ok"),
            }
        });
        let mut order = Vec::from_iter(1..=7);
        fastrand::Rng::with_seed(provider.len() as u64).shuffle(&mut order);
        let drops = Vec::from_iter(order.iter().map(|number| format!("/context drop {number}")));
        let mut lines = vec!["first prompt"];
        lines.extend(drops.iter().flat_map(|drop| [drop, "go on"]));
        piped(&project, project.harness(&server).args(["-p", provider]), &lines).expect(0);

        let last = server.requests().pop().unwrap();
        assert_eq!(last.results(), [NOTE; 3], "{provider}");
        for gone in ["first prompt", "private thoughts", "written out", "first answer"] {
            assert!(!text_of(&last).contains(gone), "{provider} got {gone}");
        }
    }
}

#[test]
fn items_are_picked_largest_first() {
    let (project, server) = (project(), ModelServer::start([reading(), Reply::text("seen")]));
    let mut person = Person::at(project.harness(&server));
    person.on("you> ", "look").on(ANSWERED, "/context drop").on("from 1 to 4: ", "1 2");
    let screen = person.leave_on(" tokens.\nyou> ");
    assert_has(&screen, &["1. read_file big.txt", "2. read_file small.txt", "Dropped 2 items"]);
    assert_eq!(logged(&project, "context/drop"), 2);
}

#[test]
fn a_drop_or_a_rewind_takes_back_the_count_that_would_compact() {
    for (command, compacts) in
        [("/cost", true), ("/context drop 2", false), ("/rewind 2 conversation", false)]
    {
        let project = project();
        let mut replies =
            [reading(), Reply::text("seen"), Reply::text("more").usage(19_000, 5)].into_iter();
        let server = ModelServer::with(move |_| replies.next().unwrap_or(Reply::text("fine")));
        let mut harness = project.harness(&server);
        harness.args(["--context-window", "20000"]);
        let ran = piped(&project, &mut harness, &["look", "again", command, "next"]).expect(0);
        assert_eq!(ran.stderr.contains("compacted"), compacts, "{command}: {}", ran.stderr);
    }
}

#[test]
fn a_session_with_choices_drops_and_a_summary_replays() {
    let project = project();
    let mut first = Some(reading());
    let server = ModelServer::with(move |_| first.take().unwrap_or(Reply::text("fine")));
    let lines = ["look", "/model other", "/context drop 3", "b", "/effort low", "/compact", "c"];
    let said = piped(&project, &mut project.harness(&server), &lines).expect(0).stdout;
    assert_has(&said, &["Dropped 1 item", "Compacted"]);
    let log = project.logs().pop().unwrap();
    let replayed = project.run_alone(&["sessions", "replay", log.to_str().unwrap()]).expect(0);
    assert_has(&replayed.stdout, &["identical (turns: 3, requests: 4)"]);
}

#[test]
fn compacting_on_request_reports_and_never_trims() {
    let project = project();
    let replies =
        [reading(), Reply::text("seen"), Reply::error(400, "no"), Reply::text("the gist")];
    let server = ModelServer::start(replies.into_iter().chain([Reply::text("fine")]));
    let lines = ["/compact", "look", "/compact", "/compact the file names", "/compact", "next"];
    let ran = piped(&project, &mut project.harness(&server), &lines).expect(1);
    assert_has(
        &ran.stdout,
        &["nothing to compact yet", "Compacted the history from about", "nothing to compact: "],
    );
    ran.says(&["the history is unchanged"]);

    let requests = server.requests();
    assert_has(&text_of(&requests[3]), &["plenty of words", "focus on this: the file names"]);
    assert_has(&text_of(&requests[4]), &["look", "the gist", "seen", "next"]);
    assert!(requests[4].results().is_empty());
    assert_eq!(logged(&project, "compaction/trim"), 0);
}

#[test]
fn a_cancelled_compaction_changes_nothing() {
    let project = project();
    let server = ModelServer::start([reading(), Reply::text("seen"), Reply::hang()]);
    let mut run =
        project.harness(&server).args(["--lines", "--commands"]).stdin(Stdio::piped()).start();
    run.child().stdin.as_ref().unwrap().write_all(b"look\n/compact\n").unwrap();
    server.wait_for(3);
    run.signal(Signal::INT);
    run.wait().expect(130);
    assert!(project.events().iter().all(|event| event["replaces"].is_null()));
}
