//! Runs programs.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

/// The top of this checkout.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A command without what cargo told this test of its crate, nor the user's harness settings.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let starts_with = |start| name.to_string_lossy().starts_with(start);
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "HARNESS_"].into_iter().any(starts_with) {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null());
    command
}

pub fn cargo() -> Command {
    command(env!("CARGO"))
}

/// `cargo xtask` for the workspace at `root`.
pub fn xtask(root: &Path) -> Command {
    let mut xtask = command(env!("CARGO_BIN_EXE_xtask"));
    xtask.env("CARGO_MANIFEST_DIR", root).current_dir(root);
    xtask
}

pub fn metadata(root: &Path) -> Value {
    let args = ["metadata", "--no-deps", "--format-version=1"];
    serde_json::from_str(&succeed(cargo().current_dir(root).args(args)).stdout).unwrap()
}

pub struct Said {
    pub stdout: String,
    pub stderr: String,
}

#[track_caller]
pub fn exit_with(status: i32, command: &mut Command) -> Said {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|out| String::from_utf8(out).unwrap());
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{stdout}\n{stderr}");
    Said { stdout, stderr }
}

#[track_caller]
pub fn succeed(command: &mut Command) -> Said {
    exit_with(0, command)
}

/// The names in a folder, sorted.
pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
