//! The errors that an edit causes.

use std::fs;

use serde_json::json;

use super::{Agent, UNCONFINED, toy};
use crate::support::{assert_has, wait_until};

#[test]
fn only_new_errors_are_reported() {
    for mode in ["pull", "push"] {
        let project = toy::project(mode, "");
        project.write("main.toy", "start\nuse old\nuse shared\n");
        project.write("lib.toy", "def shared\n");
        let mut agent = Agent::start(&project, UNCONFINED);
        assert_eq!(agent.diagnostics("main.toy"), "main.toy:2: undefined old");
        assert_eq!(agent.edit("main.toy", "start", "start\n\n"), "");
        assert_eq!(agent.edit("main.toy", "start", "start use old"), "main.toy:1: undefined old");
        assert_eq!(agent.edit("lib.toy", "shared", "renamed"), "main.toy:5: undefined shared");

        let content = String::from_iter((0..25).map(|at| format!("use name{at}\n")));
        let created = agent.call("write_file", json!({"path": "new.toy", "content": content}));
        assert_has(&created, &["New errors:\nnew.toy:1: undefined name0\n", "name9\n[15 more]"]);
        assert_eq!(agent.late(), [""; 0]);
    }
}

#[test]
fn what_a_command_changes_is_seen_and_not_blamed_on_the_next_edit() {
    let project = toy::project("pull", "");
    project.write("main.toy", "start\nuse a\n");
    project.write("closed.toy", "def a\n");
    let mut agent = Agent::start(&project, UNCONFINED);
    assert_eq!(agent.diagnostics("main.toy"), "No errors or warnings.");
    let command = "echo def b > closed.toy; echo def c > fresh.toy; echo use d >> main.toy";
    agent.call("bash", json!({"command": command}));
    assert_eq!(agent.edit("main.toy", "start", "use b use c use e"), "main.toy:1: undefined e");
    fs::remove_file(project.path("fresh.toy")).unwrap();
    let all = agent.diagnostics("main.toy");
    assert_has(&all, &["1: undefined c", "1: undefined e", "2: undefined a", "3: undefined d"]);
}

#[test]
fn a_server_that_is_still_starting_is_not_waited_for() {
    let project = toy::project("pull", "");
    project.write("main.toy", "use old\nstart\n");
    let brake = project.write(toy::BRAKE, "");
    let mut agent = Agent::start(&project, UNCONFINED);
    assert_eq!(agent.edit("main.toy", "start", "use mended\nnext"), "");
    wait_until("it runs", || toy::running(&project) == 1);
    let token = format!("ghp_{}", "aB3dE5fG7hI9".repeat(3));
    assert_eq!(agent.edit("main.toy", "next", &format!("use {token}\ndef mended")), "");
    fs::remove_file(brake).unwrap();
    wait_until("the errors have come", || !agent.late().is_empty());
    let [late] = agent.late().try_into().unwrap();
    assert!(late.starts_with("main.toy:3: undefined [masked-"), "{late}");
    assert_eq!(late.matches("undefined").count(), 1, "{late}");
    agent.talk.finish();

    let log = project.logs().pop().unwrap();
    let replay = [UNCONFINED, &["sessions", "replay", log.to_str().unwrap()]].concat();
    project.run_alone(&replay).expect(0);
}

#[test]
fn a_slow_servers_errors_come_later_once_and_up_to_date() {
    let project = toy::project("push", "");
    project.write("main.toy", "start\n");
    let mut agent = Agent::start(&project, &[UNCONFINED, &["--set", "lsp.wait_ms=500"]].concat());
    agent.diagnostics("main.toy");
    let brake = project.write(toy::BRAKE, "");
    assert_eq!(agent.edit("main.toy", "start", "slow\nuse a\nuse b"), "");
    project.write("main.toy", "def a\nslow\nuse a\nuse b\n");
    fs::remove_file(brake).unwrap();
    wait_until("the errors have come", || !agent.late().is_empty());
    assert_eq!(agent.late(), ["main.toy:4: undefined b"]);
}
