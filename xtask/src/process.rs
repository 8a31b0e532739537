//! Starts other programs.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::Result;

/// A command without the variables in which cargo describes this crate. Build scripts watch them,
/// so passing them on would rebuild what a plain `cargo build` had left fresh.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let bytes = name.as_encoded_bytes();
        if bytes.starts_with(b"CARGO_PKG_") || bytes.starts_with(b"CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// The compiler that cargo uses.
pub fn rustc() -> Command {
    let mut rustc = command(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.stdin(Stdio::null());
    rustc
}

/// Tries a flag on an empty program in `folder`, so that a toolchain which lacks it shows the user
/// no linker error.
pub fn links_and_runs(folder: &Path, flag: &str) -> bool {
    let program = folder.join("link-trial");
    let source = program.with_extension("rs");
    let succeeds = |command: &mut Command| command.output().is_ok_and(|it| it.status.success());
    cfg!(target_os = "linux")
        && std::fs::write(&source, "fn main() {}").is_ok()
        && succeeds(rustc().arg(flag).arg(&source).arg("-o").arg(&program))
        && succeeds(&mut Command::new(program))
}

/// Runs `command` to its end. It explains its own failure, which `failure` then sums up.
pub fn finish(command: &mut Command, failure: &str) -> Result<()> {
    let status = command.status().map_err(|error| cannot_start(command, &error))?;
    if status.success() { Ok(()) } else { Err(failure.into()) }
}

/// Runs `command`, and reads what it prints as JSON.
pub fn json(command: &mut Command) -> Result<serde_json::Value> {
    let output = command.stdin(Stdio::null()).output();
    let output = output.map_err(|error| cannot_start(command, &error))?;
    serde_json::from_slice(&output.stdout).map_err(|_| {
        let said = String::from_utf8_lossy(&output.stderr);
        format!("`{}` failed:\n{}", command.get_program().display(), said.trim_end())
    })
}

/// The message for a program that could not be started.
pub fn cannot_start(command: &Command, error: &std::io::Error) -> String {
    let program = command.get_program().display();
    format!("cannot start `{program}`: {error}\n  check that it is installed and on PATH")
}
