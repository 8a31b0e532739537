//! The remote world, behind prefixes that stay on this machine, and behind a real OpenSSH server.

mod connecting;
mod distrust;
mod losing;
mod openssh;
mod reloading;
mod sshd;
mod stalling;
mod working;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness_testkit::{Bench, ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::{CommandExt, Project, Ran};

const HELPER: &str = env!("CARGO_BIN_EXE_harness-helper");
const ALLOW: &[&str] = &["--approval", "allow"];
const OK: &str = "[exit status 0]";

/// As ssh does: it drops the host, and gives the other words, joined, to a chatty login shell.
const JOINING: &str = r#"
    shift; echo $$ >> "$HOME/connections"
    echo Welcome; printf 'no line end'; echo 'You have mail.' >&2
    cd "$HOME" && exec sh -c "exec $*"
"#;

/// A project whose workspace is elsewhere, with a home of its own there.
struct Far {
    project: Project,
    home: PathBuf,
    root: PathBuf,
}

impl Far {
    /// In the shipped form, behind a prefix that joins its words.
    fn new() -> Self {
        let project = Project::new();
        fs::hard_link(HELPER, project.library("link").parent().unwrap().with_file_name("helper"))
            .unwrap();
        Self::of(project)
    }

    fn of(project: Project) -> Self {
        let home = project.root.join("far \"höme\" $x");
        let root = home.join("the app's 文件");
        fs::create_dir_all(&root).unwrap();
        let far = Self { project, home, root };
        far.reach_by(&far.script(JOINING), "");
        far
    }

    /// A prefix that passes its words on, as `docker exec` does.
    fn env(&self, more: &[&str]) -> Vec<String> {
        let home = format!("HOME={}", self.home.display());
        let words = ["env", "-u", "HARNESS_HOME", &home];
        words.iter().chain(more).map(|word| word.to_string()).collect()
    }

    /// A prefix that is this script. Its arguments are a host's name and what it is to run.
    fn script(&self, script: &str) -> Vec<String> {
        let file = self.project.write(self.project.root.join("prefix"), script);
        self.env(&["sh", file.to_str().unwrap(), "builder"])
    }

    /// Changes the two rows, and adds `more` to the config.
    fn reach_by(&self, exec: &[String], more: &str) {
        let place = format!("config.exec = {}\nconfig.root = {}", json!(exec), json!(self.root));
        self.project.configure(format!(
            "[plugins.fs]\nuse = 'fs-remote'\n{place}\n\
             [plugins.shell]\nuse = 'shell-remote'\n{place}\n{more}"
        ));
    }

    /// A line for each run of [`JOINING`]: the id of the process, which becomes the helper.
    fn connections(&self) -> Vec<i32> {
        numbers(&self.home.join("connections"))
    }

    fn harness(&self, server: &ModelServer, flags: &[&str]) -> Command {
        let mut command = self.project.harness(server);
        command.args(flags).arg("go");
        command
    }

    /// Has the model make these calls, one a step, and returns what it was told.
    #[track_caller]
    fn call<const N: usize>(&self, flags: &[&str], calls: [(&str, Value); N]) -> [String; N] {
        let server = model(calls);
        self.harness(&server, flags).ran().expect(0);
        results(&server)
    }

    /// A run that must fail before the model is asked anything.
    #[track_caller]
    fn refused(&self, flags: &[&str]) -> Ran {
        let server = model([]);
        let ran = self.harness(&server, flags).ran();
        assert!(ran.status != Some(0) && server.requests().is_empty(), "{ran:?}");
        ran
    }
}

fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({ "command": command }))
}

fn read(path: impl AsRef<Path>) -> (&'static str, Value) {
    ("read_file", json!({ "path": path.as_ref() }))
}

fn model<const N: usize>(calls: [(&str, Value); N]) -> ModelServer {
    let calls = calls.map(|(name, arguments)| Reply::call(name, arguments));
    ModelServer::start(calls.into_iter().chain([Reply::text("done")]))
}

fn results<const N: usize>(server: &ModelServer) -> [String; N] {
    server.requests().last().unwrap().results().try_into().unwrap()
}

/// The whole lines of a file that may not be there yet.
fn numbers(file: &Path) -> Vec<i32> {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')?.parse().ok()).collect()
}

/// The three plugins in this process.
async fn bench(exec: &[String], root: &Path) -> Bench {
    let place = json!({ "exec": exec, "root": root });
    let rig = Bench::rig().plugin(&harness_link::PLUGIN, json!({ "helper": HELPER }));
    let rig = rig.plugin(&harness_fs_remote::PLUGIN, place.clone());
    rig.plugin(&harness_shell_remote::PLUGIN, place).start().await.unwrap()
}
