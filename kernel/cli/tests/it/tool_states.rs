//! Which tools a turn gets, what the `tools` subcommands say of them, and that failing checks deny.

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::pty::Terminal;
use crate::support::{Project, assert_has, json_lines};

/// Long enough for the checks that work, on a busy machine.
const LIMIT: [&str; 2] = ["--set", "tools.check_timeout_ms=2000"];

fn list(project: &Project, flags: &[&str]) -> Vec<Value> {
    let ran = project.run_alone(&[&["tools", "list", "--json"], flags].concat()).expect(0);
    serde_json::from_str(&ran.stdout).unwrap()
}

#[track_caller]
fn assert_state(tools: &[Value], name: &str, state: &str, why: &str) {
    let tool = tools.iter().find(|tool| tool["name"] == name).unwrap();
    assert_eq!(tool["state"], state, "{tool}");
    assert_has(tool["reason"].as_str().unwrap(), &[why]);
}

#[test]
fn a_hidden_tool_is_not_offered_or_mentioned_and_its_call_is_refused() {
    let project = Project::new().with_probe("states");
    let turn = |flags: &[&str]| {
        let server =
            ModelServer::start([Reply::call("needs_that", json!({})), Reply::text("done")]);
        let ran = project.run(&server, &[&LIMIT, flags, &["go"]].concat()).expect(0);
        ran.says(&["`own_panics` is hidden", "`filter_hangs` is hidden"]);
        let request = server.requests().remove(1);
        let mut names = request.tool_names();
        names.retain(|name| ["needs_", "own_", "filter_"].iter().any(|it| name.starts_with(it)));
        (names, request.system().contains("needs_that"), request.results().remove(0))
    };
    assert_eq!(turn(&[]), (vec!["needs_echo".into(), "needs_that".into()], true, "ran".into()));
    let (names, is_mentioned, result) = turn(&["--set", "tools.disabled=['echo']"]);
    assert_eq!((names, is_mentioned), (vec![], false));
    assert_has(&result, &["Denied: `needs_that` is not offered in this turn"]);
}

#[test]
fn no_stock_prompt_or_description_names_a_tool_that_is_hidden() {
    let project = Project::linked();
    for profile in ["coding", "chat", "minimal"] {
        let tools = list(&project, &["--profile", profile]);
        let names: Vec<&str> = tools.iter().map(|tool| tool["name"].as_str().unwrap()).collect();
        // The others are plain words too.
        for name in names.iter().filter(|name| name.contains('_')) {
            let server = ModelServer::start([Reply::text("done")]);
            let disabled = format!("tools.disabled=['{name}']");
            project.run(&server, &["--profile", profile, "--set", &disabled, "go"]).expect(0);
            let request = String::from_utf8(server.requests().remove(0).raw).unwrap();
            assert!(!request.contains(name), "{profile} names `{name}`: {request}");
        }
    }
}

#[test]
fn the_list_says_why_each_tool_is_in_its_state_with_no_model() {
    let project = Project::new().with_probe("states");
    let tools = list(&project, &[&LIMIT[..], &["--set", "tools.disabled=['echo']"]].concat());
    for (name, why) in [
        ("echo", "`tools.disabled` names it"),
        ("needs_echo", "it requires `echo`, which is hidden"),
        ("needs_that", "it requires `needs_echo`, which is hidden"),
        ("needs_absent", "it requires `absent`, which no row adds"),
        ("own_hides", "its own predicate hides it: not now"),
        ("own_errs", "its own predicate failed: on purpose"),
        ("own_panics", "its own predicate failed"),
        ("own_hangs", "its own predicate failed: timed out"),
        ("filter_hides", "the filter `probe` hides it: not today"),
        ("filter_errs", "the filter `probe` failed: on purpose"),
        ("filter_panics", "the filter `probe` failed"),
        ("filter_hangs", "the filter `probe` failed: timed out"),
    ] {
        assert_state(&tools, name, "registered", why);
    }
    assert_state(&tools, "read_file", "executable", "");
    assert_state(&tools, "delete_file", "callable", "delete");

    let project = Project::new();
    let tools = list(&project, &["--set", "tools.guards=['audit']"]);
    assert_state(&tools, "read_file", "visible", "the guard `audit` is required");
    let tools = list(&project, &["--set", "approval.enabled=false"]);
    assert_state(&tools, "delete_file", "visible", "no row provides `approval`");
    let ran = project.run_alone(&["tools", "list", "--set", "tools.disabled=['ecko']"]).expect(0);
    assert_has(&ran.stdout, &["NAME", "tool-fs", "callable: a usual call runs once someone"]);
    ran.says(&["names `ecko`, which no row adds"]);
    assert!(project.logs().is_empty());
}

#[test]
fn explain_lists_the_checks_in_order_and_says_whether_anyone_can_be_asked() {
    let project = Project::new().with_probe("guard");
    let said = project.run_alone(&["tools", "explain", "delete_file"]).expect(0).stdout;
    let parts =
        ["is callable", "row `tool-fs`", "schema", "no terminal", "guard `probe`", "is cut at"];
    assert_has(&said, &parts);
    assert!(parts.map(|part| said.find(part)).is_sorted(), "{said}");

    let mut command = project.command();
    command.args(["tools", "explain", "delete_file"]);
    assert_has(&Terminal::start(command, |_| {}).finish(0), &["you are asked on this terminal"]);
    project.run_alone(&["tools", "explain", "red_file"]).expect(2).says(&["mean `read_file`"]);
    project.run_alone(&["tools", "explain"]).expect(2).says(&["one tool's name"]);
}

/// Makes the calls under `--approval allow`, and gives their results and how many count as denied.
fn failing(project: &Project, calls: &[(&str, &str)]) -> (Vec<String>, usize) {
    let call = |(check, fault): &(_, _)| ("checked", json!({ "check": check, "fault": fault }));
    let server = ModelServer::start([Reply::calls(calls.iter().map(call)), Reply::text("done")]);
    let flags = [&LIMIT[..], &["--approval", "allow", "--json", "go"]].concat();
    let result = json_lines(&project.run(&server, &flags).expect(0).stdout).pop().unwrap();
    let log = project.logs().pop().unwrap();
    project.run_alone(&["sessions", "replay", log.to_str().unwrap()]).expect(0);
    (server.requests()[1].results(), result["denied"].as_array().unwrap().len())
}

#[test]
fn a_check_that_panics_or_hangs_denies_even_under_approval_allow() {
    let checks = [
        ("claims", "working out what the call would touch"),
        ("policy", "a policy"),
        ("guard", "the guard `probe`"),
    ];
    let project = Project::new().with_probe("calls");
    for (check, who) in checks {
        let (results, denied) =
            failing(&project, &["panics", "hangs", "works"].map(|it| (check, it)));
        assert_has(&results[0], &[&format!("Denied: {who} failed"), "on purpose"]);
        assert_has(&results[1], &[&format!("Denied: {who} failed: timed out"), "check_timeout_ms"]);
        assert_eq!((&results[2], denied), (&format!("ran, though its {check} works"), 2));
    }
}

#[test]
fn a_policy_that_blocks_its_thread_denies_too() {
    let (results, _) = failing(&Project::new().with_probe("calls"), &[("policy", "blocks")]);
    assert_has(&results[0], &["Denied: a policy failed: timed out"]);
}

#[test]
fn a_refusal_by_the_claims_handler_counts_as_a_denial_and_its_other_errors_do_not() {
    let calls = [("claims", "refuses"), ("claims", "errs"), ("policy", "errs"), ("guard", "errs")];
    let (results, denied) = failing(&Project::new().with_probe("calls"), &calls);
    assert!(results[0].starts_with("Denied: not that\ntry another\nNothing ran."), "{results:?}");
    assert_eq!((results[1].as_str(), denied), ("on purpose", 3));
}

#[test]
fn without_its_policy_a_profile_runs_nothing_and_says_how_to_mend_that() {
    let project = Project::new();
    let server =
        ModelServer::start([Reply::call("echo", json!({ "text": "hi" })), Reply::text("done")]);
    let flags =
        ["--set", "policy-approval.enabled=false", "--set", "tools.guards=['policy']", "go"];
    let said = ["Denied: the guard `policy` is required", "enable the row `policy-approval`"];
    project.run(&server, &flags).expect(0).says(&said);
    assert_has(&server.requests()[1].results()[0], &said);
}

#[test]
fn a_guard_can_deny_and_a_required_one_that_is_absent_denies() {
    let calls = || [("change", json!({})), ("echo", json!({ "text": "hi" }))];
    let [change, echo] = Project::new().with_probe("guard").call_tools(calls());
    assert_has(&change, &["Denied: not today"]);
    assert_eq!(echo, "hi");

    let project = Project::new();
    project.configure("plugins.tools.config.guards = ['probe']");
    let [_, echo] = project.call_tools(calls());
    assert_has(&echo, &["Denied: the guard `probe` is required, and is not running"]);
}

#[test]
fn each_call_holds_its_own_permits_and_no_check_holds_any() {
    let nested = ("nest", json!({ "words": ["a.invalid", "b.invalid"] }));
    let results = Project::new().with_probe("calls").call_tools([nested, ("nest", json!({}))]);
    assert_eq!(results, [r#"["a.invalid:1", "b.invalid:1"] ["b.invalid:1"] []"#, "[]"]);
}
