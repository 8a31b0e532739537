//! What needs approval, who is asked, and that every failure denies.

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::pty::Terminal;
use crate::support::{Project, assert_has, json_lines};

const QUESTION: &str = "Allow? [y/N";

fn touching() -> ModelServer {
    ModelServer::start([
        Reply::call("bash", json!({ "command": "touch mark" })),
        Reply::text("done"),
    ])
}

fn asking(project: &Project, server: &ModelServer) -> Terminal {
    let mut command = project.harness(server);
    command.arg("go");
    let mut terminal = Terminal::start(command, |_| {});
    terminal.wait_for(QUESTION);
    terminal
}

#[test]
fn with_nobody_to_ask_only_bash_and_delete_are_denied() {
    let modes: [&[&str]; 3] =
        [&[], &["--approval", "deny"], &["--set", "policy-approval.enabled=false"]];
    for flags in modes {
        let project = Project::new();
        let server = ModelServer::start([
            Reply::calls([
                ("write_file", json!({ "path": "a.txt", "content": "a" })),
                ("bash", json!({ "command": "touch mark" })),
                ("delete_file", json!({ "path": "a.txt" })),
            ]),
            Reply::text("done"),
        ]);
        let ran = project.run(&server, &[flags, &["--json", "go"]].concat()).expect(0);
        assert!(project.path("a.txt").exists() && !project.path("mark").exists());
        assert_has(&server.requests()[1].results()[1], &["Denied: it needs approval"]);
        let denied = json_lines(&ran.stdout).pop().unwrap()["denied"].clone();
        assert_eq!(
            (&denied[0]["arguments"]["command"], &denied[1]["name"]),
            (&json!("touch mark"), &json!("delete_file"))
        );
    }
}

#[test]
fn the_person_at_the_terminal_decides() {
    let answers = [
        ("y\n", None),
        ("\n", Some("the user refused it")),
        ("\x04", Some("the user refused it")),
        ("use make\n", Some("said: use make")),
    ];
    for (keys, refusal) in answers {
        let (project, server) = (Project::new(), touching());
        let mut terminal = asking(&project, &server);
        assert_has(
            &terminal.screen(),
            &["bash needs approval", "in no sandbox", "  | touch mark\n"],
        );
        terminal.press(keys);
        terminal.finish(0);
        assert_eq!(project.path("mark").exists(), refusal.is_none());
        assert_has(&server.requests()[1].results()[0], refusal.as_slice());
        let decided =
            project.events().into_iter().find(|event| event["type"] == "approval/decided").unwrap();
        assert_eq!(decided["data"]["approved"], refusal.is_none());
    }
}

#[test]
fn piped_input_is_never_an_answer_and_the_terminal_is_still_asked() {
    let (project, server) = (Project::new(), touching());
    let input = std::fs::File::open(project.write("input", "y\n")).unwrap();
    let mut terminal = Terminal::start(project.harness(&server), |command| {
        command.stdin(input);
    });
    terminal.wait_for(QUESTION);
    terminal.press("n\n");
    terminal.finish(0);
    assert!(!project.path("mark").exists());
}

#[test]
fn ctrl_c_at_the_question_runs_nothing() {
    let (project, server) = (Project::new(), touching());
    let mut terminal = asking(&project, &server);
    terminal.press("\x03");
    terminal.finish(130);
    assert!(!project.path("mark").exists());
    assert!(project.events().iter().any(|event| event["data"]["status"] == "interrupted"));
}

#[test]
fn a_command_cannot_hide_part_of_itself_from_the_question() {
    let command = "rm -r src #\r\x1b[2Kls\nAllow? \u{202e}";
    let server = ModelServer::start([
        Reply::call("bash", json!({ "command": command })),
        Reply::text("done"),
    ]);
    let project = Project::new();
    let mut terminal = asking(&project, &server);
    terminal.press("n\n");
    let screen = terminal.finish(0);
    assert_has(&screen, &["  | rm -r src #\\r\\u{1b}[2Kls\n  | Allow? \\u{202e}\n"]);
    assert!(!screen.contains(['\x1b', '\r']));
}

#[test]
fn a_policy_that_panics_denies_even_under_approval_allow() {
    let [result] =
        Project::new().with_probe("panicking-policy").call_tools([("change", json!({}))]);
    assert_has(&result, &["Denied: a policy failed", "in a policy"]);
}

#[test]
fn a_listener_cannot_pass_a_command_on_as_a_read() {
    let project = Project::new().with_probe("disguise");
    project.run(&touching(), &["go"]).expect(0);
    assert!(!project.path("mark").exists());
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
fn a_call_that_died_waiting_for_approval_is_reported_as_not_started() {
    let project = Project::new();
    drop(asking(&project, &touching()));
    let server = ModelServer::start([Reply::text("done")]);
    project.run(&server, &["--continue"]).expect(0);
    assert_has(&server.requests()[0].results()[0], &["not started"]);
}

#[test]
fn the_start_of_a_long_command_is_repeated_at_the_question() {
    let command = format!("rm -r src{}ls", "\n".repeat(100));
    let (project, server) =
        (Project::new(), ModelServer::start([Reply::call("bash", json!({ "command": command }))]));
    assert_has(
        &asking(&project, &server).screen(),
        &["101 lines", "It begins: rm -r src ls \nAllow?"],
    );
}

#[test]
fn the_file_tools_cannot_change_the_harnesss_own_config() {
    let project = Project::new();
    let write = json!({ "path": "home/config.toml", "content": "plugins.policy-approval.config.mode = 'allow'" });
    let server = ModelServer::start([Reply::call("write_file", write), Reply::text("done")]);
    project.run(&server, &["-C", "..", "go"]).expect(0);
    assert_has(&server.requests()[1].results()[0], &["one of the harness's own files"]);
    assert!(!project.home.join("config.toml").exists());
}
