//! What needs approval, how the person is asked on a terminal, and what the log says of it.

use std::fs;

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::pty::Terminal;
use crate::support::{Project, assert_has, json_lines, wait_until};

const QUESTION: &str = "Allow? [y/N";

fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({ "command": command }))
}

fn touching() -> ModelServer {
    ModelServer::start([bash("touch mark"), Reply::text("done")])
}

fn on_terminal(project: &Project, server: &ModelServer) -> Terminal {
    let mut command = project.harness(server);
    command.args(["--sandbox", "off", "go"]);
    Terminal::start(command, |_| {})
}

fn asking(project: &Project, server: &ModelServer) -> Terminal {
    let mut terminal = on_terminal(project, server);
    terminal.wait_for(QUESTION);
    terminal
}

/// The approval events of the first session, in short.
fn moves(project: &Project) -> String {
    let word = |event: &Value| {
        let (kind, data) = (event["type"].as_str()?.strip_prefix("approval/")?, &event["data"]);
        Some(match (data["approved"].as_bool(), data["status"].as_str()) {
            (Some(true), _) => format!("approved:{}", data["by"].as_str()?),
            (Some(false), _) => format!("denied:{}", data["by"].as_str()?),
            (_, Some(status)) => format!("{kind}:{status}"),
            _ => kind.into(),
        })
    };
    let events = json_lines(&fs::read_to_string(&project.logs()[0]).unwrap());
    events.iter().filter_map(word).collect::<Vec<_>>().join(" ")
}

/// Runs a `sessions` subcommand on the first session.
fn sessions(project: &Project, verb: &str) -> String {
    let log = project.logs().remove(0);
    let arguments = ["sessions", verb, log.to_str().unwrap(), "--sandbox", "off"];
    project.run_alone(&arguments).expect(0).stdout
}

#[test]
fn with_nobody_to_ask_only_bash_and_delete_are_denied() {
    let modes: [&[&str]; 3] = [&[], &["--approval", "deny"], &["--set", "approval.enabled=false"]];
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
        let ran = project.run(&server, &[flags, &["--sandbox", "off", "--json", "go"]].concat());
        assert!(project.path("a.txt").exists() && !project.path("mark").exists());
        assert_has(&server.requests()[1].results()[1], &["Denied: ", "needs approval"]);
        let denied = json_lines(&ran.expect(0).stdout).pop().unwrap()["denied"].clone();
        assert_eq!(
            (&denied[0]["arguments"]["command"], &denied[1]["name"]),
            (&json!("touch mark"), &json!("delete_file"))
        );
        if flags.is_empty() {
            assert_eq!(moves(&project), "requested denied:nobody requested denied:nobody");
        }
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
        assert_has(&terminal.screen(), &["bash needs approval: ", "  | touch mark\n"]);
        terminal.press(keys);
        terminal.finish(0);
        assert_eq!(project.path("mark").exists(), refusal.is_none());
        assert_has(&server.requests()[1].results()[0], refusal.as_slice());
        let (logged, shown) = match refusal {
            None => ("requested approved:person executing resolved:ok", "1 approved by the user"),
            Some(_) => ("requested denied:person", "1 denied by the user"),
        };
        assert_eq!(moves(&project), logged);
        assert_has(&sessions(&project, "show"), &["approval 1 requested for bash", shown]);
        assert_has(&sessions(&project, "replay"), &["identical"]);
    }
}

#[test]
fn an_answer_for_the_session_ends_with_it_and_always_outlasts_it() {
    let twice =
        || ModelServer::start([bash("touch mark"), bash("touch mark"), Reply::text("done")]);
    for (key, lasts) in [("s\n", false), ("a\n", true)] {
        let (project, server) = (Project::new(), twice());
        let mut terminal = asking(&project, &server);
        assert_has(&terminal.screen(), &["s or a would allow: bash(touch "]);
        terminal.press(key);
        let screen = terminal.finish(0);
        assert_eq!(moves(&project), "requested approved:person remembered executing resolved:ok");
        let place = format!("allowed from now on, saved in {}", project.home.display());
        assert_has(
            &screen,
            &[if lasts { &place } else { "allowed for this session: bash(touch " }],
        );
        assert_has(&sessions(&project, "export"), &["approval 1 allows bash"]);

        fs::remove_file(project.path("mark")).unwrap();
        project.run(&touching(), &["--sandbox", "off", "go"]).expect(0);
        assert_eq!(project.path("mark").exists(), lasts);
    }
}

#[test]
fn a_choice_that_is_not_on_offer_is_asked_again() {
    let project = Project::new();
    project.configure("plugins.policy-approval.config.ask = ['bash(touch *)']");
    let server = touching();
    let mut terminal = asking(&project, &server);
    terminal.press("a\n");
    terminal.wait_for("only once.\nAllow? [y/N, or say why not] ");
    terminal.press("y\n");
    terminal.finish(0);
    assert_eq!(moves(&project), "requested approved:person executing resolved:ok");
}

#[test]
fn parallel_reads_show_the_real_path_and_one_answer_covers_them() {
    let project = Project::new();
    let real = project.write(project.root.join("other/a.txt"), "outside");
    std::os::unix::fs::symlink("../other", project.path("link")).unwrap();
    let read = || ("read_file", json!({ "path": "link/a.txt" }));
    let server = ModelServer::start([Reply::calls([read(), read(), read()]), Reply::text("done")]);
    let mut terminal = asking(&project, &server);
    assert_has(&terminal.screen(), &[&format!("  | link/a.txt\n  reads {}\n", real.display())]);
    terminal.press("s\n");
    assert_eq!(terminal.finish(0).matches(QUESTION).count(), 1);
    server.requests()[1].results().iter().for_each(|result| assert_has(result, &["outside"]));

    // Today this path is refused before any policy is asked.
    fs::remove_file(project.path("link")).unwrap();
    std::os::unix::fs::symlink(&project.home, project.path("link")).unwrap();
    assert_has(&sessions(&project, "replay"), &["identical"]);
}

#[test]
fn a_running_call_asks_for_each_new_host_in_turn() {
    let project = Project::new().with_probe("calls");
    let call = Reply::call("reach", json!({ "words": ["a.invalid", "b.invalid"] }));
    let server = ModelServer::start([call, Reply::text("done")]);
    let mut terminal = asking(&project, &server);
    assert_has(&terminal.screen(), &["reach is running, and needs more"]);
    let is_a_first = terminal.screen().contains("connects to a.invalid:1");
    terminal.press("y\n");
    terminal.wait_for(if is_a_first {
        "connects to b.invalid:1"
    } else {
        "connects to a.invalid:1"
    });
    terminal.press("n\n");
    terminal.finish(0);
    assert_eq!(server.requests()[1].results(), [format!("[{is_a_first}, {}]", !is_a_first)]);
}

#[test]
fn a_subagents_question_reaches_its_parents_terminal() {
    let project = Project::new().with_probe("calls");
    let delegate = Reply::call("delegate", json!({ "words": ["touch it"] }));
    let answers = [Reply::text("touched"), Reply::text("done")];
    let server = ModelServer::start([delegate, bash("touch mark")].into_iter().chain(answers));
    let mut terminal = asking(&project, &server);
    terminal.press("y\n");
    assert_has(&terminal.finish(0), &["a subagent's bash needs approval"]);
    assert!(project.path("mark").exists());
}

#[test]
fn a_guard_still_has_its_say_after_the_person() {
    let project = Project::new().with_probe("calls");
    let call = Reply::call("checked", json!({ "check": "guard", "fault": "errs" }));
    let server = ModelServer::start([call, Reply::text("done")]);
    let mut terminal = asking(&project, &server);
    terminal.press("y\n");
    terminal.finish(0);
    assert_eq!(moves(&project), "requested approved:person resolved:denied");
}

#[test]
fn neither_piped_input_nor_what_was_typed_ahead_is_an_answer() {
    let (project, server) = (Project::new(), touching());
    let (input, mut pipe) = std::io::pipe().unwrap();
    let mut command = project.harness(&server);
    command.args(["--sandbox", "off"]);
    let mut terminal = Terminal::start(command, |command| {
        command.stdin(input);
    });
    terminal.press("y\n");
    terminal.wait_for("y\n");
    std::io::Write::write_all(&mut pipe, b"y\n").unwrap();
    drop(pipe);
    terminal.wait_for(QUESTION);
    terminal.press("n\n");
    terminal.finish(0);
    assert!(!project.path("mark").exists());
}

#[test]
fn ctrl_c_at_the_question_abandons_it() {
    let (project, server) = (Project::new(), touching());
    let mut terminal = asking(&project, &server);
    terminal.press("\x03");
    terminal.finish(130);
    assert!(!project.path("mark").exists());
    assert_eq!(moves(&project), "requested abandoned");
    assert!(project.events().iter().any(|event| event["data"]["status"] == "interrupted"));
}

#[test]
fn the_person_has_no_time_limit_but_the_turns() {
    let (project, server) = (Project::new(), touching());
    let mut command = project.harness(&server);
    command.args([
        "--sandbox",
        "off",
        "--timeout",
        "4",
        "--set",
        "tools.check_timeout_ms=2000",
        "go",
    ]);
    assert_has(&Terminal::start(command, |_| {}).finish(3), &["time limit of 4 s"]);
    assert_eq!(moves(&project), "requested abandoned");
}

#[test]
fn after_a_crash_approvals_are_closed_and_the_model_learns_whether_the_call_began() {
    let resume = |project: &Project| {
        let server = ModelServer::start([Reply::text("done")]);
        project.run(&server, &["--sandbox", "off", "--continue"]).expect(0);
        server.requests()[0].results().remove(0)
    };
    let project = Project::new();
    drop(asking(&project, &touching()));
    assert_has(&resume(&project), &["not started"]);
    assert_eq!(moves(&project), "requested abandoned");
    assert_has(&sessions(&project, "show"), &["approval 1 abandoned: the process ended"]);

    let (project, server) = (Project::new(), touching());
    let mut terminal = asking(&project, &server);
    terminal.press("y\n");
    terminal.finish(0);
    let path = project.logs().remove(0);
    let log = fs::read_to_string(&path).unwrap();
    for (lost, told, then) in [
        ("approval/executing", "not started", "resolved:interrupted"),
        ("approval/resolved", "outcome unknown", "executing resolved:interrupted"),
        ("tool/result", "outcome unknown", "executing resolved:ok"),
    ] {
        fs::write(&path, &log[..log.find(&format!(r#"{{"type":"{lost}""#)).unwrap()]).unwrap();
        assert_has(&resume(&project), &[told]);
        assert_eq!(moves(&project), format!("requested approved:person {then}"));
        assert_has(&sessions(&project, "replay"), &["identical"]);
    }
}

#[test]
fn a_call_that_died_asking_for_more_had_begun() {
    let project = Project::new().with_probe("calls");
    let call = Reply::call("reach", json!({ "words": ["a.invalid", "b.invalid"] }));
    let server = ModelServer::start([call, Reply::text("done")]);
    let terminal = asking(&project, &server);
    let log = || fs::read_to_string(&project.logs()[0]).unwrap();
    wait_until("both are asked", || log().matches("approval/requested").count() == 2);
    drop(terminal);
    let server = ModelServer::start([Reply::text("done")]);
    project.run(&server, &["--continue"]).expect(0);
    assert_has(&server.requests()[0].results()[0], &["outcome unknown"]);
    assert_eq!(moves(&project), "requested requested abandoned abandoned");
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
fn a_files_name_cannot_forge_a_line_of_the_question() {
    let project = Project::new();
    let path = project.root.join("x\n  reads README.md");
    let write = Reply::call("write_file", json!({ "path": path, "content": "" }));
    let server = ModelServer::start([write]);
    let screen = asking(&project, &server).screen();
    assert!(!screen.contains("\n  reads README.md"), "{screen}");
    assert_has(&screen, &["x\\n  reads README.md\n"]);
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
fn a_policy_that_panics_denies_even_under_approval_allow() {
    let [result] =
        Project::new().with_probe("panicking-policy").call_tools([("change", json!({}))]);
    assert_has(&result, &["Denied: a policy failed", "in a policy"]);
}

#[test]
fn a_listener_cannot_pass_a_command_on_as_a_read() {
    let project = Project::new().with_probe("disguise");
    project.run(&touching(), &["--sandbox", "off", "go"]).expect(0);
    assert!(!project.path("mark").exists());
}

#[test]
fn the_file_tools_cannot_change_the_harnesss_own_config() {
    let project = Project::new();
    let write = json!({ "path": "home/config.toml", "content": "plugins.policy-approval.config.mode = 'allow'" });
    let server = ModelServer::start([Reply::call("write_file", write), Reply::text("done")]);
    project.run(&server, &["-C", "..", "go"]).expect(0);
    assert_has(&server.requests()[1].results()[0], &["Denied: "]);
    assert!(!project.home.join("config.toml").exists());
}
