//! Hints after results, and the end of a loop.

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::{Project, assert_has};

fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({ "command": command }))
}

fn run(
    project: &Project,
    replies: impl IntoIterator<Item = Reply>,
    flags: &[&str],
    status: i32,
) -> ModelServer {
    let server = ModelServer::start(replies.into_iter().chain([Reply::text("done")]));
    project
        .run(&server, &[&["--approval", "allow", "--sandbox", "off"], flags, &["go"]].concat())
        .expect(status);
    server
}

/// The causes, in order.
fn reflections(project: &Project) -> Vec<Value> {
    let logged = project.events().into_iter().filter(|event| event["type"] == "reflection");
    logged.map(|event| event["data"]["cause"].clone()).collect()
}

#[test]
fn a_result_that_needs_a_hint_gets_one_once_with_no_further_request() {
    let project = Project::new();
    let grep = |pattern: &str| Reply::call("grep", json!({ "pattern": pattern }));
    let read = Reply::call("read_file", json!({ "path": "absent" }));
    let server = run(
        &project,
        [read, grep("a"), grep("b"), bash("exit 1"), bash("no-such-program")],
        &[],
        0,
    );
    let hints = server.requests()[5].contents("user").split_off(1);
    assert_eq!((server.requests().len(), hints.len()), (6, 3));
    assert_has(
        &hints.concat(),
        &["[Hint: `read_file` failed.", "`grep` found nothing", "A program is missing"],
    );
    assert_eq!(reflections(&project), ["error", "empty", "error"]);
    assert_has(
        &project.run_alone(&["sessions", "replay", &project.id()]).expect(0).stdout,
        &["identical"],
    );
}

#[test]
fn a_plugins_weak_search_and_a_run_of_failures_get_theirs() {
    let project = Project::linked();
    let sdk = crate::support::checkout().join("plugins/cmd-plugins/templates/python");
    let script = project.write(
        project.root.join("weak.py"),
        format!(
            "import sys\nsys.path.insert(0, {sdk:?})\nfrom harness_sdk import Output, Plugin\nplugin = Plugin('weak')\n\
             @plugin.tool(effect='read')\ndef find(best: float):\n    'Finds.'\n    \
             return Output('hits', details={{'relevance': best}})\nplugin.run()\n"
        ),
    );
    project.configure(format!("[plugins.weak]\ncommand = ['python3', {script:?}]"));
    let find = |best: f64| Reply::call("find", json!({ "best": best }));
    run(
        &project,
        [find(0.9), find(0.1)].into_iter().chain((1..6).map(|it| bash(&format!("exit {it}")))),
        &[],
        0,
    );
    assert_eq!(reflections(&project), ["low_relevance", "failing"]);
}

#[test]
fn identical_calls_get_reminders_at_three_and_five_and_end_the_turn_at_eight() {
    let project = Project::linked();
    let spelt = |at| match at % 2 {
        0 => Reply::call("bash", json!({ "command": "echo same", "timeout_s": 9 })),
        _ => Reply::call("bash", json!({ "timeout_s": 9, "command": "echo same" })),
    };
    let server = run(&project, (0..20).map(spelt), &[], 3);
    let hints = Vec::from_iter(server.requests().iter().map(|it| it.contents("user").len() - 1));
    assert_eq!(hints, [0, 0, 0, 1, 1, 2, 2, 2]);
    assert_has(
        &server.requests()[7].contents("user").concat(),
        &["3 times", "5 times. Do not make this call again"],
    );
    assert_has(
        &json!(project.events()).to_string(),
        &["stopped in a loop", "inspector.max_repeats"],
    );
    // A new turn begins a new count, and a call that is refused counts too.
    let server =
        run(&project, (0..20).map(|_| Reply::call("nothing", json!({}))), &["--continue"], 3);
    assert_eq!(server.requests().len(), 8);
}

#[test]
fn results_that_differ_a_wait_for_a_job_and_a_check_after_each_change_are_no_loop() {
    let project = Project::linked();
    let job = Reply::call("bash", json!({ "command": "sleep 600", "background": true }));
    let polls = (0..9).map(|_| Reply::call("job", json!({ "id": 1 })));
    let counts = (0..9).map(|_| bash("echo >> n; wc -l < n"));
    let edits = (0..9).flat_map(|it| [bash(&format!("echo {it} > a")), bash("echo passed")]);
    run(&project, [job].into_iter().chain(polls).chain(counts).chain(edits), &[], 0);
    assert_eq!(reflections(&project), [""; 0]);
}

#[test]
fn the_model_is_asked_for_advice_only_on_request() {
    let project = Project::linked();
    let replies = (0..3).map(|_| bash("echo same")).chain([Reply::text("Try\nthe other way.")]);
    let server = run(&project, replies, &["--set", "inspector.ask_model=true"], 0);
    assert_has(&server.requests()[3].contents("user")[0], &["echo same"]);
    assert_has(&server.requests()[4].contents("user")[1], &["3 times", "Try the other way."]);
}
