//! Servers that are missing, fail or sit idle.

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::json;

use super::{Agent, UNCONFINED, toy};
use crate::support::{CommandExt, assert_has, wait_until};

#[test]
fn a_missing_or_broken_server_is_quiet_until_it_is_asked() {
    // As rustup's stand-in does, when the component is not installed.
    let broken = "servers.gopls.command = 'echo error: unknown binary >&2; exit 1'\n\
                  servers.clangd.command = 'no-such-server'";
    let project = toy::project("pull", broken);
    let mut agent = Agent::start(&project, UNCONFINED);
    let remedies = [
        ("main.go", ["did not start", "status 1 (error: unknown binary)", "go install"]),
        ("main.c", ["clangd", "not installed", "apt install clangd"]),
        ("main.txt", ["No language server", "main.txt", "grep"]),
    ];
    for (path, remedy) in remedies {
        agent.call("write_file", json!({"path": path, "content": "a"}));
        assert_has(&agent.diagnostics(path), &remedy);
        assert_eq!(agent.edit(path, "a", "b"), "");
        assert_eq!(agent.talk.say("go").stderr, "");
    }
}

#[test]
fn a_server_that_fails_is_restarted_but_not_for_ever() {
    let project = toy::project("pull", "");
    project.write("main.toy", "start\n");
    let mut agent = Agent::start(&project, UNCONFINED);
    agent.diagnostics("main.toy");
    assert_eq!(agent.edit("main.toy", "start", "crash"), "");
    project.write("main.toy", "use a\n");
    assert_eq!(agent.diagnostics("main.toy"), "main.toy:1: undefined a");
    project.write("main.toy", "flood\n");
    assert_has(&agent.diagnostics("main.toy"), &["toy has stopped", "over 32 MiB"]);
    project.write("main.toy", "crash\n");
    assert_has(&agent.diagnostics("main.toy"), &["status 3 (error: it fell over)"]);
    project.write("main.toy", "def a\n");
    assert_has(&agent.diagnostics("main.toy"), &["too often", "/lsp restart"]);
    wait_until("none is left", || toy::running(&project) == 0);
}

#[test]
fn a_server_that_hangs_is_given_up_and_can_be_interrupted() {
    let project = toy::project("pull", "");
    project.write("main.toy", "");
    project.write(toy::BRAKE, "");
    let mut agent = Agent::start(&project, &[UNCONFINED, &["--set", "lsp.timeout_s=1"]].concat());
    assert_has(&agent.diagnostics("main.toy"), &["did not start", "did not answer in 1s"]);
    wait_until("it is gone", || toy::running(&project) == 0);

    let call = Reply::call("lsp", json!({"op": "diagnostics", "path": "main.toy"}));
    let model = ModelServer::start([call]);
    let mut run = project.harness(&model).args(UNCONFINED).arg("go").start();
    wait_until("it runs", || toy::running(&project) == 1);
    run.signal(Signal::INT);
    run.wait().expect(130);
    assert_eq!(toy::running(&project), 0);
}

#[test]
fn a_server_that_lacks_a_library_is_not_believed_about_names() {
    let project = toy::project("pull", "");
    project.write("main.toy", "ailing\nstart\n");
    let mut agent = Agent::start(&project, UNCONFINED);
    assert_has(&agent.diagnostics("main.toy"), &["may be incomplete: no library"]);
    assert_eq!(agent.edit("main.toy", "start", "use print"), "");
}

#[test]
fn an_idle_server_stops_and_starts_again() {
    let project = toy::project("pull", "idle_s = 1");
    project.write("main.toy", "use a\n");
    let mut agent = Agent::start(&project, UNCONFINED);
    agent.diagnostics("main.toy");
    wait_until("it has stopped", || toy::running(&project) == 0);
    assert_eq!(agent.diagnostics("main.toy"), "main.toy:1: undefined a");
}

#[test]
fn a_server_does_not_hold_up_a_change_to_the_shell() {
    let project = toy::project("pull", "");
    project.write("main.toy", "use a\n");
    let mut agent = Agent::start(&project, UNCONFINED);
    agent.diagnostics("main.toy");
    let config = std::fs::read_to_string(project.home.join("config.toml")).unwrap();
    project.configure(config + "\n[plugins.shell.config]\nenv.CHANGED = 'yes'");
    assert_has(&agent.call("bash", json!({"command": "echo $CHANGED"})), &["yes"]);
    assert_eq!(agent.diagnostics("main.toy"), "main.toy:1: undefined a");
}
