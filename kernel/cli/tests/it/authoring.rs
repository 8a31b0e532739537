//! `harness plugins new`, `add`, `update`, `remove`, `pack`, `dev` and `vendor`.

mod archives;
mod building;
mod dev;
mod installing;
mod profiles;
mod scaffolds;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

use crate::support::{CommandExt, Project, Ran, built_library};

/// The user's `coding` profile.
const CODING: &str = "../home/profiles/coding.toml";

/// Gives `command` our toolchain and downloaded crates, and one target folder for all these tests,
/// so that the SDK is built once. So each test's crates need names of their own.
fn with_rust(command: &mut Command) -> &mut Command {
    for (variable, folder) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        let usual = || env::home_dir().unwrap().join(folder).into();
        command.env(variable, env::var_os(variable).unwrap_or_else(usual));
    }
    command.envs(env::var_os("RUSTUP_TOOLCHAIN").map(|name| ("RUSTUP_TOOLCHAIN", name)));
    command.env("CARGO_NET_OFFLINE", "true").env("CARGO_INCREMENTAL", "0");
    command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("authoring"))
}

fn plugins_command(project: &Project, words: &[&str]) -> Command {
    let mut command = project.command();
    with_rust(&mut command).arg("plugins").args(words);
    command
}

fn plugins(project: &Project, words: &[&str]) -> Ran {
    plugins_command(project, words).ran()
}

/// What the model is told when it calls `greet`.
fn greeting(project: &Project) -> String {
    let [result] = project.call_tools([("greet", json!({"name": "Ada"}))]);
    result
}

/// The state of a row of the `coding` profile.
fn state(project: &Project, id: &str) -> Option<String> {
    let listed = project.run_alone(&["plugins", "list", "--json"]).expect(0).stdout;
    let rows: Vec<Value> = serde_json::from_str(&listed).unwrap();
    rows.iter().find(|row| row["id"] == id).map(|row| row["state"].as_str().unwrap().into())
}

fn text(project: &Project, file: &str) -> String {
    String::from_utf8(project.read(file)).unwrap()
}

/// Saves as many editors do: by a rename.
#[track_caller]
fn edit(project: &Project, file: &str, old: &str, new: &str) {
    let before = text(project, file);
    assert!(before.contains(old), "{old:?} is not in:\n{before}");
    let draft = project.write(format!("{file}~"), before.replace(old, new));
    fs::rename(draft, project.path(file)).unwrap();
}

fn git(project: &Project, folder: &str, words: &[&str]) -> String {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", env::var_os("PATH").unwrap()).env("HOME", &project.root);
    git.args(["-c", "user.name=Test", "-c", "user.email=test@localhost"]);
    git.current_dir(project.path(folder)).args(words).ran().expect(0).stdout.trim().into()
}

fn commit(project: &Project, folder: &str) -> String {
    git(project, folder, &["init", "--quiet"]);
    git(project, folder, &["add", "--all"]);
    git(project, folder, &["commit", "--quiet", "--message=Change"]);
    git(project, folder, &["rev-parse", "HEAD"])
}

/// Writes a `cargo` that is this shell script, and gives a `PATH` on which it comes first.
fn false_cargo(project: &Project, script: &str) -> String {
    use std::os::unix::fs::PermissionsExt;
    let cargo = project.write("bin/cargo", format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(cargo, PermissionsExt::from_mode(0o755)).unwrap();
    format!("{}:{}", project.path("bin").display(), env::var("PATH").unwrap())
}

fn fixture(name: &str) -> String {
    built_library(&format!("harness-fixture-{name}")).display().to_string()
}

/// Writes the process plugin `fixture-probe`, which needs no compiler or interpreter. Each of its
/// starts leaves `mark` in the file `started`, in the home.
fn process_plugin(project: &Project, folder: &str, mark: &str) {
    let (harness, probe) = (project.command().get_program().to_owned(), fixture("probe"));
    let script = format!(
        "echo {mark} \"$@\" > \"$HARNESS_HOME/started\"\nexec {harness:?} plugins serve {probe:?}\n"
    );
    project.write(format!("{folder}/run.sh"), script);
    let file = "\u{feff}name = 'fixture-probe'\r\ncommand = ['sh', 'run.sh']\r\n";
    project.write(format!("{folder}/harness-plugin.toml"), file);
}

/// The mark of the version of [`process_plugin`] that the profile runs.
fn running_mark(project: &Project) -> String {
    assert_eq!(state(project, "fixture-probe").as_deref(), Some("active"));
    text(project, "../home/started").trim().into()
}

/// Each file below `folder`, with its size and the time of its last change.
fn listing(folder: &Path) -> BTreeMap<PathBuf, (u64, std::time::SystemTime)> {
    let paths = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| match path.metadata().unwrap() {
        about if about.is_dir() => listing(&path),
        about => BTreeMap::from([(path, (about.len(), about.modified().unwrap()))]),
    });
    files.collect()
}
