//! What guides the agent: instructions, skills, Markdown commands and its own notes.

mod instructions;
mod notes;
mod skills;

use std::fs;
use std::path::{Path, PathBuf};

use harness_testkit::{ModelServer, Reply, Request};
use serde_json::{Value, json};

use crate::pty::Terminal;
use crate::support::{CommandExt, Project, Ran};

type Call = (&'static str, Value);

/// A run, and its last request.
struct Turn {
    ran: Ran,
    request: Request,
}

impl Turn {
    /// The user-role messages, a line apart.
    fn told(&self) -> String {
        self.request.contents("user").join("\n")
    }

    fn count(&self, text: &str) -> usize {
        self.told().matches(text).count()
    }
}

/// One turn, in which the model makes these calls, one a step, and nothing is approved.
#[track_caller]
fn turn(project: &Project, flags: &[&str], calls: impl IntoIterator<Item = Call>) -> Turn {
    let calls = calls.into_iter().map(|(name, arguments)| Reply::call(name, arguments));
    let server = ModelServer::start(calls.chain([Reply::text("done")]));
    let ran = project.harness(&server).args(flags).arg("go").ran().expect(0);
    Turn { ran, request: server.requests().pop().unwrap() }
}

/// A conversation of these lines, in which each turn is one answer.
#[track_caller]
fn converse(project: &Project, lines: &str) -> Turn {
    let server = ModelServer::with(|_| Reply::text("done"));
    let ran = project.run_lines(&mut project.harness(&server), lines).expect(0);
    let request = server.requests().pop().unwrap_or_else(|| panic!("no request: {ran:?}"));
    Turn { ran, request }
}

/// Moves the work to a folder that a helper serves, and gives that folder.
pub fn go_remote(project: &Project) -> PathBuf {
    let (home, root) = (project.root.join("far"), project.root.join("far/repo/app"));
    fs::create_dir_all(&root).unwrap();
    let exec = json!(["env", "-u", "HARNESS_HOME", format!("HOME={}", home.display())]);
    let place = format!("config.exec = {exec}\nconfig.root = {}", json!(root));
    project.configure(format!(
        "[plugins.fs]\nuse = 'fs-remote'\n{place}\n[plugins.shell]\nuse = 'shell-remote'\n{place}"
    ));
    let helper = project.library("link").parent().unwrap().with_file_name("helper");
    fs::hard_link(env!("CARGO_BIN_EXE_harness-helper"), helper).unwrap();
    root
}

fn link(project: &Project, name: impl AsRef<Path>, target: impl AsRef<Path>) {
    let path = project.workspace.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(target, path).unwrap();
}

fn read(path: &str) -> Call {
    ("read_file", json!({ "path": path }))
}

fn write(path: &str, content: &str) -> Call {
    ("write_file", json!({ "path": path, "content": content }))
}

fn epochs(project: &Project) -> usize {
    project.events().iter().filter(|event| event["type"] == "request/header").count()
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| match rest.split_once(part) {
        Some((_, rest)) => rest,
        None => panic!("{part:?} is not in its place in:\n{text}"),
    });
}

#[test]
fn a_conversation_begins_by_naming_what_was_found() {
    let (project, server) = (Project::new(), ModelServer::start([]));
    project.write("CLAUDE.md", "@AGENTS.txt");
    project.write("AGENTS.txt", "RULE");
    project.write(".agents/skills/tidy/SKILL.md", "---\ndescription: Tidy up\n---\n");
    let mut command = project.harness(&server);
    command.env("TERM", "dumb");
    let mut terminal = Terminal::start(command, |_| {});
    terminal.wait_for("Instructions: CLAUDE.md, AGENTS.txt");
    terminal.wait_for("Skills: tidy");
    terminal.wait_for("> ");
    terminal.press("/quit\n");
    terminal.finish(0);
}

#[test]
fn with_no_files_nothing_is_added_or_made() {
    let project = Project::new();
    let turn = turn(&project, &[], [("list_dir", json!({ "path": "$AGENT_DIR" }))]);
    assert_eq!(turn.told(), "go");
    assert!(
        !turn.request.system().contains("skill")
            && !turn.request.tool_names().concat().contains("skill")
    );
    assert!(!turn.request.results()[0].contains(".md"));
    assert_eq!(project.workspace.read_dir().unwrap().count(), 0);
}
