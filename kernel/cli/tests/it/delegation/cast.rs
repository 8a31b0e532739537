//! One scripted model for several agents, and what their tests share.

use std::collections::{HashMap, VecDeque};
use std::process::Command;

use harness_testkit::{ModelServer, Reply, Request};
use serde_json::{Value, json};

use crate::support::{CommandExt, Project, Ran, json_lines};

/// So that no test waits for a sandbox or a person that it is not about.
pub const FREELY: [&str; 4] = ["--approval", "allow", "--sandbox", "off"];
/// A dollar for each thousand tokens of input.
pub const PRICES: &str =
    "[plugins.llm-meter.config.prices]\n'openai/*' = { input = 1000.0, output = 0.0 }\n";

/// A script is for the agent whose last prompt that begins with any of the keys begins with its own.
pub fn cast<const N: usize>(scripts: [(&str, Vec<Reply>); N]) -> ModelServer {
    let mut scripts: HashMap<String, VecDeque<Reply>> =
        scripts.into_iter().map(|(task, replies)| (task.into(), replies.into())).collect();
    ModelServer::with(move |request| {
        let prompts = request.contents("user");
        let key = prompts
            .iter()
            .rev()
            .find_map(|prompt| scripts.keys().find(|key| prompt.starts_with(*key)));
        let reply = key.cloned().and_then(|key| scripts.get_mut(&key).unwrap().pop_front());
        reply.unwrap_or_else(|| {
            Reply::error(400, &format!("no reply is scripted after {prompts:?}"))
        })
    })
}

/// The requests of the agent whose first prompt begins so.
pub fn of(server: &ModelServer, task: &str) -> Vec<Request> {
    let is_its = |request: &Request| request.contents("user")[0].starts_with(task);
    server.requests().into_iter().filter(is_its).collect()
}

/// All that this agent's tools told it.
pub fn results(server: &ModelServer, task: &str) -> Vec<String> {
    of(server, task).last().unwrap().results()
}

pub fn delegate(task: &str, mut more: Value) -> Reply {
    more["task"] = task.into();
    Reply::call("subagent", more)
}

pub fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({ "command": command }))
}

pub fn text(text: &str) -> Reply {
    Reply::text(text)
}

/// A command that ends only once another with the names swapped has begun.
pub fn meet(own: &str, other: &str) -> String {
    format!("touch {own}; until [ -e {other} ]; do sleep 0.01; done")
}

/// It leaves its process's id in a file, and never ends.
pub fn linger(name: &str) -> String {
    format!("echo $$ > {name}.part; mv {name}.part {name}; exec sleep 600")
}

impl Project {
    pub fn run_freely(&self, server: &ModelServer, arguments: &[&str]) -> Ran {
        self.harness(server).args(FREELY).args(arguments).ran()
    }

    /// `harness workflow run` of this text, with no model.
    pub fn workflow(&self, source: &str, arguments: &[&str]) -> Command {
        self.write("w.yaml", source);
        let mut command = self.command();
        command.args(FREELY).args(["workflow", "run", "w.yaml"]).args(arguments);
        command
    }

    /// That of the newest session.
    pub fn id(&self) -> String {
        self.logs().last().unwrap().file_stem().unwrap().to_str().unwrap().into()
    }

    /// The events of each session below the newest, in no order.
    pub fn children(&self) -> Vec<Vec<Value>> {
        let files = self.logs().last().unwrap().with_extension("children").read_dir().unwrap();
        files
            .map(|file| json_lines(&std::fs::read_to_string(file.unwrap().path()).unwrap()))
            .collect()
    }

    pub fn trace(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(
            &self.command().args(["trace", "--json"]).args(arguments).ran().expect(0).stdout,
        )
        .unwrap()
    }

    pub fn agent(&self, name: &str, front_matter: &str) {
        self.write(
            format!(".harness/agents/{name}.md"),
            format!("---\ndescription: For tests.\n{front_matter}\n---\nYou are {name}."),
        );
    }

    /// Whether the process whose id [`linger`] wrote is still there.
    pub fn is_running(&self, name: &str) -> bool {
        let id = String::from_utf8(self.read(name)).unwrap().trim().parse().unwrap();
        rustix::process::test_kill_process(rustix::process::Pid::from_raw(id).unwrap()).is_ok()
    }

    pub fn in_shell(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.workspace).env("HOME", &self.root);
        shell.ran().expect(0).stdout
    }

    /// Makes a repository of the files that are there.
    pub fn commit_all(&self) {
        self.in_shell("git init -q; git add -A; git -c user.name=T -c user.email=t@localhost commit -qm first");
    }
}
