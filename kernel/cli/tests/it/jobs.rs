//! Background jobs, terminals, live output and `!command`.

mod background;
mod own;
mod terminals;

use harness_testkit::{ModelServer, Reply};
use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use crate::support::{CommandExt, Project, Ran, wait_until};

type Use = (&'static str, Value);

const UNCONFINED: [&str; 4] = ["--approval", "allow", "--sandbox", "off"];
/// Waits for a file that the test, or a later command, makes.
const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.02; done";
/// Has a child that tries to get away, and lists both in `pids`.
const STUBBORN: &str = "(nohup sh -c \"trap '' TERM; echo \\$\\$ >> pids; exec sleep 600\" \
    >/dev/null 2>&1 &); echo $$ >> pids; until [ $(wc -l < pids) = 2 ]; do sleep 0.01; done; \
    echo up; sleep 600";

fn bash(command: &str) -> Use {
    ("bash", json!({"command": command}))
}

fn background(command: &str) -> Use {
    ("bash", json!({"command": command, "background": true}))
}

fn until(id: u32, text: &str) -> Use {
    ("job", json!({"id": id, "until": text}))
}

fn end_of(id: u32) -> Use {
    ("job", json!({"id": id, "wait_s": 60}))
}

fn call((name, arguments): Use) -> Reply {
    Reply::call(name, arguments)
}

/// Makes these calls, one a step, and then says "done" to anything.
fn model(calls: impl IntoIterator<Item = Use>) -> ModelServer {
    let mut calls = Vec::from_iter(calls).into_iter();
    ModelServer::with(move |_| calls.next().map_or(Reply::text("done"), call))
}

/// What the model was told of each call, in a run with these flags.
fn told<const N: usize>(project: &Project, flags: &[&str], calls: [Use; N]) -> [String; N] {
    let server = model(calls);
    project.harness(&server).args(flags).arg("go").ran().expect(0);
    results(&server).try_into().unwrap()
}

fn results(server: &ModelServer) -> Vec<String> {
    server.requests().last().unwrap().results()
}

fn said(server: &ModelServer) -> Vec<String> {
    server.requests().last().unwrap().contents("user")
}

fn lines(project: &Project, server: &ModelServer, flags: &[&str], input: &str) -> Ran {
    project.run_lines(project.harness(server).args(flags), input)
}

fn is_sandboxed(project: &Project) -> bool {
    project.run_alone(&["doctor"]).stdout.contains("in mode `workspace`")
}

/// How many of those in the file `pids` are alive.
fn survivors(project: &Project) -> usize {
    let read = || std::fs::read_to_string(project.path("pids")).unwrap_or_default();
    wait_until("the processes have started", || read().matches('\n').count() == 2);
    let is_alive =
        |line: &&str| test_kill_process(Pid::from_raw(line.parse().unwrap()).unwrap()).is_ok();
    read().lines().filter(is_alive).count()
}
