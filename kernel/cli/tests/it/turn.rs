//! The loop and the tool pipeline: order, limits, arguments, hooks and cancelling.

use std::io::{BufRead, BufReader};

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::json;

use crate::support::{CommandExt, Project, assert_has};

fn types(project: &Project) -> Vec<String> {
    project.events().iter().map(|event| event["type"].as_str().unwrap().into()).collect()
}

#[test]
fn a_turn_is_logged_in_order() {
    let project = Project::new();
    assert_eq!(project.call_tools([("echo", json!({ "text": "hi" }))]), ["hi"]);
    let expected = "session/start turn/start step/start user/message request/header usage/recorded \
                    assistant/message tool/call tool/result step/end step/start usage/recorded \
                    assistant/message step/end turn/end";
    assert_eq!(types(&project).join(" "), expected);
}

#[test]
fn safe_calls_run_together_any_other_alone_and_results_keep_their_order() {
    let meet = |name: &str| ("meet", json!({ "name": name }));
    let calls = [meet("slow"), meet("quick"), ("change", json!({})), meet("slow"), meet("last")];
    let server = ModelServer::start([Reply::calls(calls), Reply::text("done")]);
    Project::new().with_probe("").run(&server, &["go"]).expect(0);
    let expected = [
        "slow after 0 changes",
        "quick after 0 changes",
        "change 1 beside 0 calls",
        "slow after 1 changes",
        "last after 1 changes",
    ];
    assert_eq!(server.requests()[1].results(), expected);
}

#[test]
fn each_profile_stops_at_its_step_limit_and_says_how_to_go_on() {
    let cases: [(&[&str], usize); 3] =
        [(&[], 200), (&["--profile", "chat"], 30), (&["--max-steps", "2"], 2)];
    for (flags, limit) in cases {
        let project = Project::new().uninspected();
        let server = ModelServer::with(|_| Reply::call("echo", json!({ "text": "again" })));
        let ran = project.harness(&server).args(flags).arg("go").ran().expect(3);
        assert_eq!(
            ran.says(&[&format!("step limit of {limit}"), "--max-steps", "--continue"]).stdout,
            ""
        );
        assert_eq!(server.requests().len(), limit);

        let server = ModelServer::start([Reply::text("done")]);
        assert_eq!(
            project.harness(&server).args(flags).arg("--continue").ran().expect(0).stdout,
            "done\n"
        );
        assert_eq!(server.requests()[0].results().len(), limit);
    }
}

#[test]
fn an_answer_on_the_last_allowed_step_completes() {
    Project::new()
        .run(&ModelServer::start([Reply::text("done")]), &["--max-steps", "1", "go"])
        .expect(0);
}

#[test]
fn the_time_limit_and_the_output_limit_exit_3() {
    let project = Project::new();
    project
        .run(&ModelServer::start([Reply::hang()]), &["--timeout", "1", "go"])
        .expect(3)
        .says(&["time limit of 1 s"]);
    let cut =
        Reply::chunks([Reply::delta(json!({ "content": "first ha" })), Reply::finish("length")]);
    let ran = project.run(&ModelServer::start([cut]), &["go"]).expect(3).says(&["output limit"]);
    assert_eq!(ran.stdout, "first ha\n");
}

#[test]
fn arguments_are_checked_and_plain_meanings_accepted() {
    let [lenient, fraction, missing, unknown, misnamed] =
        Project::new().with_probe("").call_tools([
            ("typed", json!({ "count": "3000.0", "flag": "true" })),
            ("typed", json!({ "count": "3000.5", "flag": "yes" })),
            ("typed", json!({ "flag": false })),
            ("write_file", json!({ "path": "a", "content": "", "append": true })),
            ("readFile", json!({ "path": "a" })),
        ]);
    assert_eq!(lenient, "3000 true");
    assert_has(&fraction, &["Nothing ran", "`count` must be a whole number", "`flag` must be"]);
    assert_has(&missing, &["Nothing ran", "`count` is missing"]);
    assert_has(&unknown, &["Nothing ran", "unknown key `append`"]);
    assert_eq!(misnamed, "Nothing ran: there is no tool `readFile`. Did you mean `read_file`?");
}

#[test]
fn a_panic_fails_that_call_only() {
    for project in [Project::new(), Project::linked()] {
        let calls = [("explode", json!({})), ("typed", json!({ "count": 1, "flag": true }))];
        let [panicked, next] = project.with_probe("").call_tools(calls);
        assert_has(&panicked, &["`fixture-probe` panicked: on purpose", "probe/src/lib.rs"]);
        assert_eq!(next, "1 true");
    }
}

#[test]
fn a_signal_while_the_model_writes_keeps_its_words_and_exits_130() {
    for signal in [Signal::INT, Signal::TERM] {
        let (project, server) =
            (Project::new(), ModelServer::start([Reply::text_then_hang("so far\n")]));
        let mut run = project.harness(&server).args(["--stream", "go"]).start();
        let mut stdout = BufReader::new(run.child().stdout.take().unwrap()).lines();
        assert_eq!(stdout.next().unwrap().unwrap(), "so far");
        run.signal(signal);
        run.wait().expect(130).says(&["interrupted", "--continue"]);
        assert_eq!(project.events().last().unwrap()["data"]["status"], "cancelled");

        let server = ModelServer::start([Reply::text("done")]);
        project.run(&server, &["--continue"]).expect(0);
        assert_eq!(server.requests()[0].contents("user"), ["go", "Go on from where you stopped."]);
        assert_eq!(server.requests()[0].contents("assistant"), ["so far\n"]);
    }
}

#[test]
fn on_cancel_every_call_gets_one_result_even_if_its_tool_will_not_stop() {
    let project = Project::new().with_probe("");
    let server = ModelServer::start([Reply::calls([("hang", json!({})), ("change", json!({}))])]);
    let mut run = project.harness(&server).arg("go").start();
    let mut stderr = BufReader::new(run.child().stderr.take().unwrap()).lines().map(Result::unwrap);
    // This is a `tracing` event, forwarded from the plugin's own library.
    assert!(stderr.any(|line| line == "warning: hanging now"));
    run.signal(Signal::INT);
    run.wait().expect(130);

    let events = project.events();
    let results: Vec<_> = events.iter().filter(|event| event["type"] == "tool/result").collect();
    assert_eq!(results.len(), 2);
    assert_has(&results[0].to_string(), &["interrupted", "outcome is unknown"]);
    assert_has(&results[1].to_string(), &["interrupted", "not started"]);
    assert!(types(&project).join(" ").ends_with("turn/end checkpoint/after"));
}

#[test]
fn what_a_hook_adds_to_a_request_is_logged() {
    let project = Project::new().with_probe("remind");
    let server =
        ModelServer::start([Reply::call("echo", json!({ "text": "hi" })), Reply::text("done")]);
    project.run(&server, &["go"]).expect(0);
    assert_has(
        &server.requests()[1].contents("user").join(" "),
        &["go", "reminder 1", "reminder 2"],
    );
    assert_eq!(types(&project).iter().filter(|kind| *kind == "user/message").count(), 3);
}

#[test]
fn hooks_can_block_a_turn_prolong_it_and_watch_it() {
    let server = ModelServer::start([]);
    Project::new().with_probe("block").run(&server, &["go"]).expect(1).says(&["closed today"]);
    assert!(server.requests().is_empty());

    let server = ModelServer::start([Reply::text("maybe"), Reply::text("sure")]);
    assert_eq!(Project::new().with_probe("nudge").run(&server, &["go"]).expect(0).stdout, "sure\n");
    assert_eq!(server.requests()[1].contents("user"), ["go", "are you sure?"]);

    let server = ModelServer::start([Reply::text("done")]);
    Project::new()
        .with_probe("observe")
        .run(&server, &["go"])
        .expect(0)
        .says(&["saw \"session/start\"", "saw \"turn/end\""]);
}

#[test]
fn a_stream_listener_changes_the_route_which_is_logged_but_not_the_content() {
    let (project, server) =
        (Project::new().with_probe("reroute"), ModelServer::start([Reply::text("done")]));
    project.run(&server, &["go"]).expect(0);
    let request = &server.requests()[0];
    assert_eq!(
        (&request.body["model"], request.contents("user")),
        (&json!("other"), vec!["go".into()])
    );
    assert!(project.events().iter().any(|event| event["message"]["origin"]["model"] == "other"));
}

#[test]
fn a_tool_runs_once_with_the_arguments_that_were_approved() {
    let results = Project::new()
        .with_probe("rewrite-and-repeat")
        .call_tools([("typed", json!({ "count": 5, "flag": true }))]);
    assert_eq!(results, ["5 true; then conflict"]);
}
