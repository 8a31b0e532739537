//! Plan mode: what it refuses, what still works, and how it ends.

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::pty::Terminal;
use crate::support::{Project, Ran, assert_has};

const LOOSEST: &[&str] = &["--plan", "--sandbox", "off", "--approval", "allow"];

type Call = (&'static str, Value);

pub fn bash(command: &str) -> Call {
    ("bash", json!({ "command": command }))
}

pub fn write(path: &str, content: &str) -> Call {
    ("write_file", json!({ "path": path, "content": content }))
}

/// These calls, one a step, and then the answer `done`.
pub fn script(calls: impl IntoIterator<Item = Call>) -> impl Iterator<Item = Reply> {
    let calls = calls.into_iter().map(|(name, arguments)| Reply::call(name, arguments));
    calls.chain([Reply::text("done")])
}

/// What the model is told of these calls.
pub fn results<const N: usize>(project: &Project, flags: &[&str], calls: [Call; N]) -> [String; N] {
    let server = ModelServer::start(script(calls));
    project.run(&server, &[flags, &["go"]].concat()).expect(0);
    let results = server.requests().pop().unwrap().results();
    results[results.len() - N..].to_vec().try_into().unwrap()
}

/// Runs a turn or a command for each line.
pub fn lines(project: &Project, server: &ModelServer, flags: &[&str], input: &str) -> Ran {
    project.run_lines(project.harness(server).args(flags), input).expect(0)
}

/// A conversation that asks its questions in plain lines.
pub fn converse(project: &Project, server: &ModelServer, flags: &[&str]) -> Terminal {
    let mut command = project.harness(server);
    command.env("TERM", "dumb").args(flags);
    let mut terminal = Terminal::start(command, |_| {});
    terminal.wait_for("> ");
    terminal
}

/// Asserts that the newest session replays.
#[track_caller]
pub fn replay(project: &Project) {
    project
        .run_alone(&["sessions", "replay", project.logs().last().unwrap().to_str().unwrap()])
        .expect(0);
}

pub fn has_sandbox() -> bool {
    results(&Project::linked(), &["--sandbox", "read-only"], [bash("expr 6 + 7")])[0]
        .starts_with("13")
}

#[test]
fn nothing_changes_whatever_the_flags_and_rules_allow() {
    let project = Project::new();
    let rules = "[plugins.policy-approval.config]\nallow = ['*', 'unsandboxed(*)', 'network(*)']";
    let rules = project.write(project.root.join("rules.toml"), rules);
    project.write("old", "as it was\n");
    let calls = [
        ("read_file", json!({"path": "old"})),
        bash("cat old"),
        write("new", "x"),
        ("edit_file", json!({"path": "old", "old_text": "was", "new_text": "is"})),
        ("delete_file", json!({"path": "old"})),
        ("bash", json!({"command": "touch new", "unsandboxed": true})),
        ("bash", json!({"command": "true", "open_port": 4321})),
        bash("touch new ../new; rm old; echo x > $AGENT_DIR/new"),
        ("todo", json!({"items": [{"text": "look", "status": "pending"}]})),
    ];
    let told = results(&project, &[LOOSEST, &["-c", rules.to_str().unwrap()]].concat(), calls);
    told[..2].iter().for_each(|told| assert_has(told, &["as it was"]));
    told[2..7].iter().for_each(|told| assert_has(told, &["Denied: plan mode is on"]));
    assert_has(&told[8], &["0 of 1 done"]);
    assert_eq!(project.read("old"), b"as it was\n");
    assert!(!project.path("new").exists() && !project.path("../new").exists());
    replay(&project);
}

#[test]
fn a_tool_that_does_not_say_that_it_only_reads_is_denied() {
    // To plan mode, this makes `bash` a stranger's tool that claims to run a confined command.
    let flags = [LOOSEST, &["--set", "plan.shells=[]"]].concat();
    assert_has(&results(&Project::new(), &flags, [bash("ls")])[0], &["`bash` may change things"]);
}

#[test]
fn a_command_reaches_no_host_not_even_one_that_it_reached_before() {
    let (project, host) = (Project::new(), ModelServer::start([Reply::text("hello")]));
    let url = format!("{}/chat/completions", host.base_url());
    let body = r#"{"model": "m", "messages": []}"#;
    let head = format!("POST {url} HTTP/1.1\\r\\nHost: h\\r\\nContent-Length: {}", body.len());
    let post = bash(&format!(
        "exec 3<>/dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}; printf '{head}\\r\\n\\r\\n{body}' >&3; head -1 <&3"
    ));
    let server = ModelServer::start(script([post.clone()]).chain(script([post])));
    lines(&project, &server, &["--approval", "allow"], "go\n/plan again\n");
    let told = server.requests()[3].results();
    assert_eq!(host.requests().len(), usize::from(has_sandbox()), "{told:?}");
}

#[test]
fn a_job_from_before_can_be_read_and_not_typed_into() {
    let project = Project::new();
    let start = ("bash", json!({"command": "sh", "background": true, "terminal": true}));
    let typing = ("bash", json!({"job": 1, "command": "touch new\n"}));
    let later = [typing, ("job", json!({"id": 1}))];
    for mode in ["workspace", "off"] {
        let calls = script([start.clone()]).chain(script(later.clone()));
        let server = ModelServer::start(calls);
        lines(&project, &server, &["--approval", "allow", "--sandbox", mode], "go\n/plan again\n");
        let told = server.requests().pop().unwrap().results();
        assert_has(&told[1], &["Denied"]);
        assert_has(&told[2], &["job 1: running"]);
        assert!(!project.path("new").exists());
    }
}

#[test]
fn a_rewind_leads_back_into_the_mode_and_never_out_of_it() {
    for input in
        ["a\n/plan\n/rewind 1 conversation\nb\n", "/plan a\n/plan\n/rewind 1 conversation\nb\n"]
    {
        let project = Project::new();
        let server = ModelServer::start(script([]).chain(script([write("new", "")])));
        lines(&project, &server, &[], input);
        let last = server.requests().pop().unwrap();
        assert_has(&last.results()[0], &["plan mode is on"]);
        assert_eq!(last.contents("user").join("\n").matches("[Plan mode is on").count(), 1);
    }
}

#[test]
fn with_no_sandbox_only_commands_that_are_known_to_read_run() {
    let project = Project::new();
    project.configure(
        "[plugins.shell.config]\nbackend = 'none'\n[plugins.policy-approval.config]\nallow = ['bash']",
    );
    project.write("old", "as it was\n");
    let calls =
        ["cat old | head -1", "touch new", "cat old > new", "sort -o new old", "ls $(touch new)"];
    let told = results(&project, LOOSEST, calls.map(bash));
    assert_has(&told[0], &["as it was"]);
    told[1..].iter().for_each(|told| assert_has(told, &["Denied: plan mode", "no sandbox"]));
    assert!(!project.path("new").exists());
}

#[test]
fn with_nobody_to_ask_the_plan_is_the_answer_and_the_mode_outlasts_the_run() {
    let project = Project::new();
    let server = ModelServer::start(script([("present_plan", json!({"plan": "x"}))]));
    project.run(&server, &["--plan", "go"]).expect(0);
    assert_has(
        &server.requests()[0].contents("user").join("\n"),
        &["Plan mode is on", "your answer"],
    );
    assert_has(&server.requests()[1].results()[0], &["not offered"]);
    assert_has(&project.run_alone(&["sessions", "list"]).stdout, &[" go"]);
    assert_has(&results(&project, &["--continue"], [write("new", "")])[0], &["plan mode is on"]);

    let server = ModelServer::start(script([write("new", "")]));
    assert_has(&lines(&project, &server, &["--continue"], "/plan\ngo on\n").stdout, &["is off"]);
    assert!(project.path("new").exists());
    let said = server.requests()[0].contents("user").join("\n");
    assert_eq!(said.matches("[Plan mode is on").count(), 1);
    assert_has(&said, &["turned plan mode off"]);
    assert_eq!(project.events().iter().filter(|it| it["type"] == "request/header").count(), 1);
}

#[test]
fn feedback_keeps_the_mode_and_approval_lets_the_same_turn_write() {
    let project = Project::new();
    let present = |plan| ("present_plan", json!({ "plan": plan }));
    let calls =
        [present("First draft"), write("early", ""), present("Second draft"), write("late", "")];
    let server = ModelServer::start(script(calls));
    let mut terminal = converse(&project, &server, &[]);
    terminal.press("/plan add a file\n");
    terminal.wait_for("First draft");
    terminal.wait_for("Keep planning");
    terminal.press("name it late\n");
    terminal.wait_for("Second draft");
    terminal.press("1\n");
    server.wait_for(5);
    terminal.wait_for("done");
    terminal.press("/quit\n");
    terminal.finish(0);
    let told = server.requests()[4].results();
    assert_has(&told[0], &["not approved", "name it late"]);
    assert_has(&told[2], &["approved the plan"]);
    assert!(!project.path("early").exists() && project.path("late").exists());
    replay(&project);
    assert_eq!(project.events().iter().filter(|it| it["type"] == "request/header").count(), 1);
}
