//! Long sessions in small windows, against a server that refuses what is too long or malformed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use harness_testkit::{ModelServer, Reply, Request};
use serde_json::{Value, json};

use crate::support::{Project, assert_has};

const SUMMARY: &str = "THE STORY SO FAR";

fn is_summary(request: &Request) -> bool {
    request.body.get("tools").is_none()
}

fn overflow() -> Reply {
    Reply::error(400, "This model's maximum context length is exceeded")
}

/// Counts four bytes of a request as a token. `step` gives the reply to the nth step, from 0, and
/// `summary` that to a request for a summary.
fn model(
    window: usize,
    mut step: impl FnMut(usize) -> Reply + Send + 'static,
    summary: fn() -> Reply,
) -> (ModelServer, Arc<AtomicUsize>) {
    let refused = Arc::new(AtomicUsize::new(0));
    let (count, mut steps) = (refused.clone(), 0..);
    let server = ModelServer::with(move |request| {
        assert!(!request.contents("user").is_empty(), "no user message is left");
        if request.raw.len() / 4 > window {
            count.fetch_add(1, SeqCst);
            overflow()
        } else if is_summary(request) {
            summary()
        } else {
            step(steps.next().unwrap())
        }
    });
    (server, refused)
}

fn summary() -> Reply {
    Reply::text(SUMMARY)
}

/// `count` steps that each echo `bytes` of text, and then an answer.
fn echoes(count: usize, bytes: usize) -> impl FnMut(usize) -> Reply + Send + 'static {
    move |step| match step < count {
        true => Reply::call("echo", json!({ "text": format!("<{step}>{}", "x".repeat(bytes)) })),
        false => Reply::text("done"),
    }
}

fn reads(project: &Project, count: usize) -> impl FnMut(usize) -> Reply + Send + 'static {
    for file in 0..count {
        project.write(
            format!("{file}.txt"),
            format!("line of file {file}, {}\n", "x".repeat(40)).repeat(100),
        );
    }
    move |step| match step < count {
        true => Reply::call("read_file", json!({ "path": format!("{step}.txt") })),
        false => Reply::text("done"),
    }
}

fn logged(project: &Project, kind: &str) -> Vec<Value> {
    project.events().into_iter().filter(|event| event["type"] == kind).collect()
}

#[test]
fn two_thousand_steps_finish_in_a_window_of_sixteen_thousand() {
    let project = Project::new();
    let (mut read, mut echo) = (reads(&project, 7), echoes(usize::MAX, 300));
    let step = move |step| match step {
        1999 => Reply::text("done"),
        _ if step % 5 == 0 => read(step % 7),
        _ => echo(step),
    };
    let (server, refused) = model(16_000, step, summary);
    let ran =
        project.run(&server, &["--context-window", "16000", "--max-steps", "2000", "the task"]);
    assert_eq!(ran.expect(0).stdout, "done\n");
    assert_eq!(refused.load(SeqCst), 0);
    assert_eq!(logged(&project, "tool/result").len(), 1999);
    let last = server.requests().pop().unwrap();
    assert_has(&last.contents("user").join("\n"), &["the task", SUMMARY]);
    assert!(logged(&project, "request/header").len() < 300, "the cache is spoilt too often");
}

#[test]
fn old_results_are_pruned_first_and_the_newest_stay_word_for_word() {
    let project = Project::new();
    let (server, _) = model(16_000, reads(&project, 9), || panic!("pruning was enough"));
    project
        .run(&server, &["--context-window", "16000", "go"])
        .expect(0)
        .says(&["pruned old tool results"]);
    let results = server.requests().pop().unwrap().results();
    let originals = logged(&project, "tool/result");
    assert_has(&results[0], &["line of file 0", "tokens left out"]);
    assert_eq!(results.len(), 9);
    for newest in [7, 8] {
        assert_eq!(results[newest], originals[newest]["message"]["parts"][0]["text"]);
    }
    assert_eq!(logged(&project, "request/header")[1]["data"]["changed"], json!(["history"]));
}

#[test]
fn a_summary_is_logged_whole_and_survives_a_resume() {
    let project = Project::new();
    let (server, _) = model(8000, echoes(20, 1200), summary);
    project.run(&server, &["--context-window", "8000", "the task"]).expect(0).says(&["summarised"]);
    let requests = server.requests();
    let asked = requests.iter().find(|request| is_summary(request)).unwrap();
    assert_has(&asked.contents("user")[0], &["Agent called echo", "Result: <0>"]);
    assert_eq!(
        logged(&project, "compaction/request")[0]["data"]["prompt"],
        asked.contents("user")[0]
    );

    let server = ModelServer::start([Reply::text("again")]);
    project.run(&server, &["--continue", "more"]).expect(0);
    assert!(server.requests()[0].messages().starts_with(requests.last().unwrap().messages()));
}

#[test]
fn a_summary_that_fails_gives_way_to_trimming() {
    let failures: [fn() -> Reply; 2] =
        [|| Reply::error(400, "no summaries today"), || Reply::text(" ")];
    for failure in failures {
        let project = Project::new();
        let (server, refused) = model(8000, echoes(20, 1200), failure);
        project
            .run(&server, &["--context-window", "8000", "the task"])
            .expect(0)
            .says(&["trimmed"]);
        assert_has(
            &server.requests().pop().unwrap().contents("user").join("\n"),
            &["the task", "was cut to save space"],
        );
        assert_eq!(refused.load(SeqCst), 0);
    }
}

#[test]
fn a_steps_calls_and_results_stay_together_wherever_the_cut_falls() {
    let project = Project::new();
    let _ = reads(&project, 2);
    let both =
        || Reply::calls([0, 1].map(|file| ("read_file", json!({ "path": format!("{file}.txt") }))));
    for window in (2500..9000).step_by(500) {
        // The server answers 400 to a call without its result, or a result without its call.
        let (server, _) =
            model(window, move |step| if step < 3 { both() } else { Reply::text("done") }, summary);
        project.run(&server, &["--context-window", &window.to_string(), "go"]).expect(0);
        for request in server.requests().iter().filter(|request| is_summary(request)) {
            let transcript = &request.contents("user")[0];
            assert_eq!(
                transcript.matches("Agent called").count(),
                transcript.matches("Result:").count()
            );
        }
    }
}

#[test]
fn reported_usage_and_the_history_budget_trigger_it_too() {
    let project = Project::new();
    let call = |step: usize| {
        let function =
            json!({ "name": "echo", "arguments": json!({ "text": "x".repeat(2000) }).to_string() });
        let usage = json!({ "choices": [], "usage": { "prompt_tokens": 22_000 * (step + 1), "completion_tokens": 5 } });
        let delta = Reply::delta(
            json!({ "tool_calls": [{ "index": 0, "id": format!("c{step}"), "function": function }] }),
        );
        Reply::chunks([delta, Reply::finish("tool_calls"), usage])
    };
    let (server, _) = model(
        usize::MAX,
        move |step| if step < 4 { call(step) } else { Reply::text("done") },
        summary,
    );
    project.run(&server, &["--context-window", "100000", "go"]).expect(0);
    let summaries: Vec<bool> = server.requests().iter().map(is_summary).collect();
    assert_eq!(summaries, [false, false, false, false, true, false]);

    let (server, refused) = model(6000, echoes(30, 1200), summary);
    project
        .run(&server, &["--set", "compaction.history_budget=4000", "go"])
        .expect(0)
        .says(&["summarised"]);
    assert_eq!(refused.load(SeqCst), 0);
}

#[test]
fn cjk_counts_a_token_a_character() {
    let (project, server) = (Project::new(), ModelServer::with(|_| Reply::text("done")));
    project.run(&server, &["--context-window", "5000", &"a".repeat(4000)]).expect(0);
    project
        .run(&server, &["--context-window", "5000", &"漢".repeat(4000)])
        .expect(1)
        .says(&["context does not fit"]);
    assert_eq!(server.requests().len(), 1);
    // The session is not lost: the long prompt is now old, and can go.
    project.run(&server, &["--context-window", "5000", "--continue", "shorter"]).expect(0);
}

#[test]
fn a_providers_overflow_triggers_it_once() {
    let project = Project::new();
    let (server, refused) = model(6000, echoes(9, 1200), summary);
    assert_eq!(project.run(&server, &["go"]).expect(0).stdout, "done\n");
    assert_eq!((refused.load(SeqCst), logged(&project, "request/error").len()), (1, 1));

    let server =
        ModelServer::with(|request| if is_summary(request) { summary() } else { overflow() });
    project
        .run(&server, &["--continue", "more"])
        .expect(1)
        .says(&["context does not fit", "maximum context length"]);
    assert_eq!(server.requests().iter().filter(|request| !is_summary(request)).count(), 2);

    let server = ModelServer::with(|_| overflow());
    project.run(&server, &["new"]).expect(1).says(&["context does not fit"]);
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn what_a_plugin_pins_survives_unchanged() {
    let project = Project::new().with_probe("pin");
    let (server, _) = model(8000, echoes(30, 1200), summary);
    project.run(&server, &["--context-window", "8000", "go"]).expect(0);
    assert!(logged(&project, "compaction/summary").len() > 1);
    let said = server.requests().pop().unwrap().contents("user").join("\n");
    assert_eq!(
        (said.matches("PINNED MESSAGE").count(), said.matches("PINNED PLAN").count()),
        (1, 1),
        "{said}"
    );
}
