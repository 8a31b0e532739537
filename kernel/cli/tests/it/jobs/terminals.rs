//! Jobs on a terminal, and what may be typed into them.

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use super::{UNCONFINED, Use, bash, call, end_of, is_sandboxed, lines, model, results, told};
use crate::pty::Terminal;
use crate::support::{Project, assert_has};

/// A program with a language of its own.
const REPL: &str = "while printf '> '; read -r line; do echo \"got $line\"; done";

fn terminal(command: &str) -> Use {
    ("bash", json!({"command": command, "terminal": true}))
}

/// It waits for a prompt, or the end.
fn keys(text: &str) -> Use {
    ("bash", json!({"command": text, "job": 1, "timeout_s": 60}))
}

#[test]
fn a_prompt_is_answered_and_control_keys_work() {
    let script =
        "printf 'Sure? [y/n] '; read -r answer; printf 'said %s\\nmore: ' $answer; exec cat";
    let calls = [terminal(script), keys("y"), keys("\n"), keys("\x03"), keys("late\n")];
    let [asked, unentered, answered, interrupted, late] = told(&Project::new(), &UNCONFINED, calls);
    assert_has(&asked, &["Sure? [y/n]\n", "call bash with `job` 1", "[job 1: running]"]);
    assert_has(&unentered, &["Sure? [y/n] y\n", "Enter was not pressed"]);
    assert_eq!(answered, "Sure? [y/n] y\nsaid y\nmore:\n[job 1: running]");
    assert_eq!(interrupted, "more: ^C\n[job 1: killed by signal SIGINT]");
    assert_has(&late, &["Nothing was typed"]);
}

#[test]
fn a_full_screen_program_is_read_as_its_screen_and_gets_its_answers() {
    let script = r#"stty -echo -icanon; printf '\033[?1049h\033[3;5H\033[6n'; read -r -d R at
        printf 'old\033[3;5H\033[7mat %s\033[H%s' "${at#??}" "$(stty size)"; read -r -n 1
        printf '\033[?1049lbye\n'"#;
    let [drawn, left] = told(&Project::linked(), &UNCONFINED, [terminal(script), keys("q")]);
    assert_has(&drawn, &["40 120\n\n    at 3;5\n[The whole screen. Cursor: row 1, column 7.]"]);
    assert_eq!(left, "bye\n[job 1: exit status 0]");
}

#[test]
fn a_job_has_no_way_to_the_users_terminal() {
    let project = Project::linked();
    let server = model([terminal("stty -echo </dev/tty; echo $((6 * 7))x >/dev/tty"), end_of(1)]);
    let mut command = project.harness(&server);
    command.args(UNCONFINED).arg("go").env("TERM", "dumb");
    let screen = Terminal::start(command, |_| {}).finish(0);
    assert!(results(&server).concat().contains("42x") && !screen.contains("42x"), "{screen}");
}

#[test]
fn typing_into_a_shell_meets_the_rules_however_it_is_split() {
    let project = Project::linked();
    project.write("keep", "");
    project.configure("[plugins.policy-approval.config]\nallow = ['bash']\ndeny = ['bash(rm *)']");
    let shell = "PS1='$ ' exec \"$(cat shell)\"";
    project.write("shell", "sh");
    // The rule could apply to a shell that is plain to see, so a script starts it.
    project.write("start", shell);
    let calls = [
        terminal("sh start"),
        keys("echo $((6 * 7))x\n"),
        keys("rm keep\n"),
        keys("r"),
        keys("m keep\n"),
        keys("\x03"),
        keys("\x04"),
    ];
    for flags in [&UNCONFINED[..], &["--approval", "allow"]] {
        let [_, echoed, whole, _, split, _, ended] = told(&project, flags, calls.clone());
        assert_has(&echoed, &["42x\n"]);
        for refused in [whole, split] {
            assert_has(&refused, &["Denied: the deny rule `bash(rm *)` forbids `rm keep`"]);
        }
        assert_has(&ended, &["[job 1: exit status"]);
        assert!(project.path("keep").exists());
    }
}

#[test]
fn control_keys_and_unclear_lines_are_no_way_round_a_rule() {
    let project = Project::linked();
    project.write("keep", "");
    project.write("start", "PS1='$ ' exec sh");
    let rules = "allow = ['bash(sh start)']\ndeny = ['bash(rm *)']";
    project.configure(format!("[plugins.policy-approval.config]\n{rules}"));
    let calls = [
        terminal("sh start"),
        keys("echo \x1arm keep\n"),
        keys("echo \x1crm keep\n"),
        keys("echo '\x03   rm keep #'\n"),
        keys("rm keep; eval \"$x\"\n"),
        keys("rx\x7fm keep\n"),
        keys("alias ll='rm keep'\n"),
    ];
    for flags in [&["--sandbox", "off"][..], &[]] {
        let [started, typed @ ..] = told(&project, flags, calls.clone());
        assert_has(&started, &["[job 1: running]"]);
        typed.iter().for_each(|told| assert_has(told, &["Denied"]));
        assert!(project.path("keep").exists());
    }
}

#[test]
fn a_repl_needs_no_approval_in_the_sandbox_and_each_line_does_outside() {
    let project = Project::linked();
    project.write("repl", REPL);
    project.configure("[plugins.policy-approval.config]\nallow = ['bash(sh repl)']");
    let calls = [terminal("sh repl"), keys("print(1)\n"), keys("rm -r src\n"), keys("\x03")];
    let [_, line, _, interrupted] = told(&project, &["--sandbox", "off"], calls.clone());
    assert_has(&line, &["Denied: it needs approval"]);
    assert_has(&interrupted, &["killed by signal SIGINT"]);
    if is_sandboxed(&project) {
        let [_, line, deleting, _] = told(&project, &[], calls);
        assert_eq!(line, "> print(1)\ngot print(1)\n>\n[job 1: running]");
        assert_has(&deleting, &["Denied: it needs approval", "`rm -r src` deletes"]);
    }
}

#[test]
fn plan_mode_refuses_typing_into_a_job_that_could_write() {
    let project = Project::linked();
    project.write("repl", REPL);
    let [start, typed, read] = [terminal("sh repl"), keys("ls\n"), bash("true")].map(call);
    let server = ModelServer::start([start, Reply::text("up"), typed, read, Reply::text("done")]);
    lines(&project, &server, &["--approval", "allow"], "start\n/plan\ntype\n").expect(0);
    assert_has(&results(&server)[1], &["Denied", "more access than is allowed now"]);
}
