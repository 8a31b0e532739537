//! `!command`.

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;

use super::{STUBBORN, UNCONFINED, bash, call, is_sandboxed, lines, model, said, survivors};
use crate::pty::Terminal;
use crate::support::{CommandExt, Project, assert_has};

#[test]
fn the_person_sees_all_and_the_model_only_what_is_masked_and_not_private() {
    let project = Project::new();
    let token = format!("ghp_{}", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6");
    project.configure("[plugins.policy-approval.config]\ndeny = ['bash(echo *)']");
    let server = model([]);
    let input = format!("!echo {token}; printf '\\033[2Jb\\n'; exit 4\n!!echo private\nwhy?\n");
    let ran = lines(&project, &server, &["--approval", "deny"], &input).expect(0);
    assert_has(&ran.stdout, &[&format!("{token}\nb\n[exit status 4]"), "private\n[exit status 0]"]);
    assert_eq!(server.requests().len(), 1);
    let [own, prompt] = said(&server).try_into().unwrap();
    assert_has(&own, &["The user ran", "$ echo [masked-secret:", "\nb\n[exit status 4]"]);
    assert_eq!(prompt, "why?");
    let log = std::fs::read_to_string(&project.logs()[0]).unwrap();
    assert!(!log.contains(&token) && !log.contains("private"), "{log}");
    assert_has(&log, &["\"source\":\"shell\"", "\"shown\":\"!echo [masked-secret:"]);
}

#[test]
fn it_leaves_the_sandbox_unless_the_run_is_read_only_or_the_config_says_so() {
    let (project, server) = (Project::linked(), model([]));
    let touch = |flags: &[&str], file: &str| {
        let ran = lines(&project, &server, flags, &format!("!touch {file}\n"));
        (project.path(file).exists(), ran.stdout.contains("in the sandbox"))
    };
    assert_eq!(touch(&[], "../beside"), (true, false));
    let has_sandbox = is_sandboxed(&project);
    assert_eq!(touch(&["--sandbox", "read-only"], "file"), (false, has_sandbox));
    let confined = ["--set", "tool-bash.sandbox_own_commands=true"];
    assert_eq!(touch(&confined, "../other"), (!has_sandbox, has_sandbox));
}

#[test]
fn an_interrupt_ends_it_and_the_model_is_told() {
    let (project, server) = (Project::linked(), model([]));
    let mut command = project.harness(&server);
    command.env("TERM", "dumb");
    let mut terminal = Terminal::start(command, |_| {});
    terminal.press(&format!("!{STUBBORN}\n"));
    assert_eq!(survivors(&project), 2);
    terminal.press("\x03");
    assert_has(&terminal.finish(130), &["[interrupted]"]);
    assert_eq!(survivors(&project), 0);
    project.run(&server, &["--continue", "next"]).expect(0);
    assert_has(&said(&server)[0], &["[interrupted]"]);
}

#[test]
fn after_a_crash_it_follows_the_answers_to_the_open_calls() {
    let project = Project::linked();
    let server = ModelServer::start([call(bash(STUBBORN)), Reply::text("done")]);
    let mut run = project.harness(&server).args(UNCONFINED).arg("go").start();
    assert_eq!(survivors(&project), 2);
    run.signal(Signal::KILL);
    run.wait();
    lines(&project, &server, &["--continue"], "!echo mine\nand?\n").expect(0);
    assert_has(&said(&server)[1], &["$ echo mine\nmine\n"]);
}

#[test]
fn it_also_follows_open_calls_that_a_rewind_has_brought_back() {
    let project = Project::linked();
    let server = model([bash(STUBBORN)]);
    let mut run = project.harness(&server).args(UNCONFINED).arg("go").start();
    assert_eq!(survivors(&project), 2);
    run.signal(Signal::KILL);
    run.wait();
    let input = "/rewind last conversation yes\nhello\n/rewind undo force yes\n!echo mine\nagain\n";
    lines(&project, &server, &["--continue"], input).expect(0);
    assert_eq!(super::results(&server).len(), 1);
    assert_has(&said(&server)[1], &["$ echo mine\nmine\n"]);
}
