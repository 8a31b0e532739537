//! Resizing, stopping and leaving.

use std::process::Command;

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::json;

use super::held_command;
use crate::pty::Terminal;
use crate::screen::Screen;
use crate::support::{CommandExt, Project, assert_has, wait_until};

const DRAFT: &str = "a draft that is long enough to need a second row";

#[test]
fn a_resize_wraps_the_draft_anew_and_leaves_one_copy() {
    let project = Project::linked();
    let server = ModelServer::start([held_command(), Reply::text(&"word ".repeat(12))]);
    let mut screen = Screen::open(&project, &server, &[]);
    screen.say("start");
    screen.wait_for("│ waiting");
    screen.write(DRAFT);
    screen.resize((30, 20));
    screen.wait_for("\n  to need a second row");
    project.write("go", "");
    screen.wait_for(&format!("\n{0}\n{0}\n", ["word"; 6].join(" ")));
    screen.resize((100, 30));
    screen.wait_for(DRAFT);
    for once in ["› start", "a draft", "scripted"] {
        assert_eq!(screen.text().matches(once).count(), 1, "{}", screen.text());
    }
    screen.resize((1, 1));
    screen.press("\x03");
    screen.quit();
}

#[test]
fn the_terminal_is_restored_on_every_exit() {
    let endings = [
        (Signal::TERM, Some(130)),
        (Signal::INT, Some(130)),
        (Signal::HUP, Some(130)),
        (Signal::USR1, None),
        (Signal::ABORT, None),
    ];
    for (signal, status) in endings {
        let (project, server) =
            (Project::new(), ModelServer::start([Reply::text_then_hang("so far")]));
        let mut screen = Screen::open(&project, &server, &[]);
        screen.say("start");
        screen.wait_for("so far");
        screen.terminal.run.signal(signal);
        assert_has(&screen.end(status), &["so far"]);
    }
}

#[test]
fn ctrl_c_clears_then_cancels_then_quits() {
    let (project, server) = (Project::linked(), ModelServer::start([Reply::hang()]));
    let mut screen = Screen::open(&project, &server, &[]);
    screen.say("start");
    server.wait_for(1);
    screen.write("draft");
    screen.press("\x03");
    screen.wait_for("Enter steers");
    screen.press("\x03");
    screen.settle_after("Interrupted");
    screen.press("\x03");
    screen.wait_for("again to quit");
    screen.press("\x03");
    screen.end(Some(0));
}

#[test]
fn a_closed_window_ends_the_turn_and_its_command() {
    let project = Project::linked();
    let server =
        ModelServer::start([Reply::call("bash", json!({ "command": "echo up$$; sleep 60" }))]);
    let mut screen = Screen::open(&project, &server, &[]);
    screen.say("start");
    screen.wait_for("│ up");
    let Terminal { keyboard_and_screen, run, .. } = screen.terminal;
    drop(keyboard_and_screen);
    assert_eq!(run.wait().status, Some(130));
    let end = project.events().into_iter().find(|event| event["type"] == "turn/end");
    assert_eq!(end.unwrap()["data"]["status"], "cancelled");
}

#[test]
fn ctrl_z_gives_the_terminal_to_the_shell_and_takes_it_back() {
    let (project, server) = (Project::linked(), ModelServer::start([]));
    let script = "set -m; \"$@\"; read -p 'stopped> ' line; echo \"got $line\"; fg >/dev/null";
    let mut screen =
        Screen::start(wrapped(&project.harness(&server), &["bash", "-c", script, "-"]), (80, 24));
    screen.write("a draft");
    screen.press("\x1a");
    screen.wait_for("stopped>");
    assert!(!screen.view().bracketed_paste());
    screen.press("cooked\r");
    screen.wait_for("got cooked\n\n› a draft");
    screen.press("\x03");
    screen.quit();
}

#[test]
fn a_dumb_terminal_gets_lines_and_no_escape_sequence() {
    let (project, server) = (Project::new(), ModelServer::start([Reply::text("**Hello**")]));
    let mut command = project.harness(&server);
    command.env("TERM", "dumb");
    let mut terminal = Terminal::start(command, |_| {});
    terminal.wait_for("you> ");
    terminal.press("hi\n/cost\n/quit\n");
    let shown = terminal.finish(0);
    assert!(shown.contains("**Hello**") && !shown.contains('\x1b'), "{shown}");
}

#[test]
#[ignore = "needs tmux"]
fn tmux_wraps_rows_anew_and_nothing_is_lost_or_doubled() {
    let project = Project::linked();
    let answer = String::from_iter((0..30).map(|number| format!("line {number}.\n")));
    let server = ModelServer::start([Reply::text(&answer), held_command()]);
    let socket = project.root.join("tmux").display().to_string();
    let tmux = Tmux(&socket);
    let text = || tmux.run(&["capture-pane", "-p", "-S", "-"]);
    let start =
        ["tmux", "-f", "/dev/null", "-u", "-S", &socket, "new", "-d", "-x", "90", "-y", "20"];
    wrapped(&project.harness(&server), &start).ran().expect(0);
    for (keys, sign) in [
        ("", "sandbox "),
        ("count\r", "line 29.\n\n› Ask"),
        ("wait\r", "│ waiting"),
        (DRAFT, DRAFT),
    ] {
        tmux.run(&["send-keys", "-l", keys]);
        wait_until(sign, || text().contains(sign));
    }
    for (width, sign) in [("30", "\n  to need a second row"), ("70", DRAFT)] {
        tmux.run(&["resize-window", "-x", width]);
        wait_until(sign, || text().contains(sign) && text().contains("sandbox "));
    }
    let text = text();
    assert!(text.contains(&format!("{answer}\n› wait\n\n")), "{text}");
    for once in ["bash echo", "│ waiting", "Working", "a draft", "scripted"] {
        assert_eq!(text.matches(once).count(), 1, "{text}");
    }
}

/// A server of our own, by its socket.
struct Tmux<'a>(&'a str);

impl Tmux<'_> {
    fn run(&self, words: &[&str]) -> String {
        let output = Command::new("tmux").args(["-u", "-S", self.0]).args(words).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.run(&["kill-server"]);
    }
}

/// `inner` as the last arguments of `outer`.
fn wrapped(inner: &Command, outer: &[&str]) -> Command {
    let mut command = Command::new(outer[0]);
    command.args(&outer[1..]).arg(inner.get_program()).args(inner.get_args());
    command.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.current_dir(inner.get_current_dir().unwrap());
    command
}
