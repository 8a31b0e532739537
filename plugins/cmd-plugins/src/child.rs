//! Runs another program to its end, or until the command is cancelled.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use harness_sdk::prelude::*;
use rustix::process::{Pid, Signal, kill_process_group};

const POLL: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Options {
    /// What to do if the program is not installed.
    pub if_missing: &'static str,
    /// Its standard error goes to ours.
    pub shown: bool,
    /// It may ask for a password, so it must stay in the terminal's process group.
    pub asks: bool,
    pub limit: Option<Duration>,
}

pub struct Ended {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    /// Its output if it succeeded, or else what it complained of.
    pub fn output(self) -> Result<String> {
        if self.status.success() {
            return Ok(self.stdout);
        }
        let said = self.stderr.trim();
        let said = said.strip_prefix("error: ").unwrap_or(said);
        Err(Error::failed(match self.status.code() {
            Some(_) if !said.is_empty() => said.into(),
            _ => format!("it ended with {}\n{said}", self.status).trim_end().to_owned(),
        }))
    }
}

pub fn run(cx: &Context, command: &mut Command, options: Options) -> Result<Ended> {
    // Files, since a pipe would have to be drained, and a grandchild could hold it open.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?);
    if !options.shown {
        command.stderr(stderr.try_clone()?);
    }
    if !options.asks {
        command.process_group(0);
    }
    let mut child = command.spawn().map_err(|error| {
        let program = command.get_program().display();
        match error.kind() {
            io::ErrorKind::NotFound if !options.if_missing.is_empty() => {
                Error::config(format!("`{program}` is not on the PATH")).remedy(options.if_missing)
            }
            _ => Error::from(error).context(format!("cannot run {program}")),
        }
    })?;
    let began = Instant::now();
    let reason = loop {
        if cx.is_cancelled() {
            break Error::cancelled();
        }
        if let Some(status) = child.try_wait()? {
            return Ok(Ended { status, stdout: read(stdout)?, stderr: read(stderr)? });
        }
        if let Some(limit) = options.limit.filter(|limit| began.elapsed() > *limit) {
            break Error::new(code::TIMEOUT, format!("it had not ended after {limit:?}"));
        }
        std::thread::sleep(POLL);
    };
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    let _ = child.kill();
    child.wait()?;
    Err(reason)
}

fn read(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
