//! What the model is told.

use std::fs;

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use super::{UNATTENDED, bash, last_result, logged_result, model};
use crate::pty::Terminal;
use crate::support::{Project, assert_has};

const LONGEST_RESULT: usize = 16_500;

fn location(result: &str) -> &str {
    result.split_once("read_file at ").unwrap().1.split_once(" ]").unwrap().0
}

#[test]
fn every_result_says_how_the_command_ended() {
    let project = Project::new();
    let results = bash(&project, ["true", "kill -9 $$", "echo a; echo b >&2; printf c; exit 3"]);
    let expected = [
        "[no output]\n[exit status 0]",
        "[no output]\n[killed by signal SIGKILL]",
        "a\nb\nc\n[exit status 3]",
    ];
    assert_eq!(results, expected);
    let logged = logged_result(&project);
    assert_eq!(logged["status"], "error", "{logged}");
    assert_eq!(logged["details"], json!({"exit_code": 3, "summary": "exit 3", "output_bytes": 5}));
    assert!(!project.home.join("artifacts").exists());
}

#[test]
fn the_start_and_the_last_line_survive_among_huge_lines() {
    let command = "for c in a b c; do printf $c:; head -c 100000 /dev/zero | tr '\\0' x; echo; done
                   echo 'error: link failed'; exit 1";
    let [result] = bash(&Project::new(), [command]);
    assert!(result.starts_with("a:xxx") && result.len() < LONGEST_RESULT);
    assert_has(&result, &["\nc:xxx", "xxx\nerror: link failed\n", "[exit status 1]"]);
}

#[test]
fn escape_sequences_reach_neither_the_model_nor_the_terminal() {
    let server = model([r"printf '\033[?1049h\033[4;31mred\n10%%\r99%%\n'"]);
    let project = Project::new();
    let mut command = project.harness(&server);
    command.args(UNATTENDED);
    let screen = Terminal::start(command, |_| {}).finish(0);
    assert!(!screen.contains("\x1b[?1049h") && !screen.contains("\x1b[4;31m"), "{screen:?}");
    assert_eq!(last_result(&server), "red\n99%\n[exit status 0]");
}

#[test]
fn binary_output_becomes_a_note() {
    let project = Project::new();
    let [result] = bash(&project, ["echo before; head -c 5000 /dev/zero; echo after"]);
    assert!(result.starts_with("before\n[5000 bytes of binary data]after\n"), "{result}");
    assert_eq!(fs::read(location(&result)).unwrap().len(), 5013);
}

#[test]
fn the_model_can_read_what_was_cut() {
    for lines in [9_000, 900_000] {
        let server = ModelServer::with(move |request| match request.results().as_slice() {
            [] => Reply::call("bash", json!({"command": format!("seq {lines}")})),
            [cut] => {
                let middle = json!({"path": location(cut), "offset": lines / 2, "limit": 2});
                Reply::call("read_file", middle)
            }
            _ => Reply::text("done"),
        });
        Project::new().run(&server, &UNATTENDED).expect(0);
        let results = server.requests().last().unwrap().results();
        assert!(results[0].starts_with("1\n2\n") && results[0].len() < LONGEST_RESULT);
        assert_has(&results[0], &[&format!("\n{lines}\n[The output was cut")]);
        assert_has(&results[1], &[&(lines / 2 + 1).to_string()]);
    }
}

#[test]
fn the_cap_on_the_file_does_not_stop_the_command() {
    let project = Project::new();
    project.configure("[plugins.artifacts.config]\nmax_bytes = 1000000");
    let [result] = bash(&project, ["yes 123456789 | head -c 50000000; echo end"]);
    assert_has(&result, &["\nend\n", "has 50000004 bytes", "The first 1000000 ", "status 0"]);
    assert!(fs::read_to_string(location(&result)).unwrap() == "123456789\n".repeat(100_000));
    assert_eq!(logged_result(&project)["details"]["artifact"], location(&result));
}

#[test]
fn a_failure_to_store_loses_nothing_else() {
    let (blocked, without) = (Project::new(), Project::new());
    blocked.write(blocked.home.join("artifacts"), "a file in the way");
    without.configure("[plugins.artifacts]\nenabled = false");
    for project in [blocked, without] {
        for result in bash(&project, ["seq 9000; echo end", "seq 900000; echo end"]) {
            assert!(result.starts_with("1\n2\n"));
            assert_has(&result, &["\nend\n", "could not be saved", "[exit status 0]"]);
        }
    }
}

#[test]
fn bad_arguments_run_nothing() {
    let project = Project::new();
    let [unknown, zero, empty, nul] = project.call_tools([
        ("bash", json!({"command": "touch mark", "detach": true})),
        ("bash", json!({"command": "touch mark", "timeout_s": 0})),
        ("bash", json!({"command": " "})),
        ("bash", json!({"command": "touch mark\0"})),
    ]);
    assert_has(&unknown, &["detach"]);
    assert_has(&zero, &["`timeout_s` must be above 0"]);
    assert_has(&empty, &["`command` is empty"]);
    assert_has(&nul, &["NUL"]);
    assert!(!project.path("mark").exists());
}
