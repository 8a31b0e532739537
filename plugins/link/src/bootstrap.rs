//! This side of the talk with `bootstrap.sh`, and what to say when it goes wrong.

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use harness_remote::Location;
use harness_sdk::prelude::*;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};

use crate::Config;
use crate::helper::{Helper, Part};
use crate::prefix::Said;

const SCRIPT: &str = include_str!("bootstrap.sh");
/// Begins each line that is meant for this side. Any other is a banner, or a start-up file's noise.
const MARK: &str = "harness-link ";
/// That of this talk, and then the release.
const VERSION: &str = concat!("1 ", env!("CARGO_PKG_VERSION"));
const MOST_NOISE: u64 = 1 << 20;
const PIECE: usize = 256 << 10;
const OTHER_BUILD: &str = "run `cargo xtask dist` on a machine of that kind, and set `helper` in \
                           row `link` to a copy of its lib/harness/helper";

/// Returns once the helper is serving.
pub async fn run(
    config: &Config,
    helper: &Helper,
    input: &mut ChildStdin,
    output: &mut BufReader<ChildStdout>,
) -> Result<()> {
    let patience = config.connect_timeout();
    // If the prefix has ended already, what it wrote says more than a broken pipe does.
    let _ = within(patience, input.write_all(script(config, helper).as_bytes())).await;
    let mut output = output.take(MOST_NOISE);
    loop {
        let line = within(patience, hear(&mut output)).await??;
        let (word, rest) = line.split_once(' ').unwrap_or((&line, ""));
        match word {
            "ready" if rest == VERSION => return Ok(()),
            "ready" => {
                let cause = format!(
                    "the helper is from another release: its version is {:?}, not {VERSION:?}",
                    rest.chars().take(40).collect::<String>()
                );
                return Err(Error::config(cause)
                    .remedy("set `helper` in row `link` to one of this release"));
            }
            "machine" => check_machine(helper, rest)?,
            "send" => {
                let mut parts = [&helper.program].into_iter().chain(&helper.libraries);
                let part = parts.find(|part| part.name == rest);
                send(part.ok_or_else(|| failure("", rest))?, input, patience).await?;
            }
            _ => {
                let (what, place) = rest.split_once(' ').unwrap_or((rest, ""));
                return Err(failure(what, place));
            }
        }
    }
}

fn script(config: &Config, helper: &Helper) -> String {
    let libraries = helper.libraries.iter().map(|part| format!("{}:{}", part.name, part.size));
    let code = SCRIPT.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    format!(
        "{{\n_name={} _size={} _libraries='{}' _draft=draft-{:x} _silence={}\n{}\n}}\n",
        helper.name,
        helper.program.size,
        libraries.collect::<Vec<_>>().join(" "),
        fastrand::u64(..),
        config.silence().as_secs(),
        code.collect::<Vec<_>>().join("\n"),
    )
}

async fn hear(output: &mut (impl AsyncBufReadExt + Unpin)) -> Result<String> {
    let (mut bytes, mut noise) = (Vec::new(), String::new());
    while output.read_until(b'\n', &mut bytes).await? > 0 {
        let line = String::from_utf8_lossy(&std::mem::take(&mut bytes)).trim().to_owned();
        match line.strip_prefix(MARK) {
            Some(words) => return Ok(words.into()),
            None if line.is_empty() => {}
            None => {
                noise = format!(", after printing {:?}", line.chars().take(200).collect::<String>())
            }
        }
    }
    Err(Error::new(code::UNAVAILABLE, format!("it ended before the helper started{noise}")))
}

/// A far side that has stopped taking the file says why next, so a broken pipe is no error here.
async fn send(part: &Part, input: &mut ChildStdin, patience: Duration) -> Result<()> {
    let mut piece = vec![0; PIECE];
    for start in (0..part.size).step_by(PIECE) {
        let piece = &mut piece[..(part.size - start).min(PIECE as u64) as usize];
        part.file.read_exact_at(piece, start)?;
        if within(patience, input.write_all(piece)).await?.is_err() {
            break;
        }
    }
    Ok(())
}

async fn within<T>(patience: Duration, step: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(patience, step).await.map_err(|_| {
        Error::new(code::TIMEOUT, format!("there was no answer for {patience:?}")).remedy(
            "check that the machine is up, and that the command asks no question; \
             or raise `connect_timeout_s` in row `link`",
        )
    })
}

/// Spares an upload that could not run. If `uname` is missing there, the helper is simply tried.
fn check_machine(helper: &Helper, uname: &str) -> Result<()> {
    let Some((system, processor)) = uname.split_once(' ') else { return Ok(()) };
    let Helper { system: ours, processors, .. } = helper;
    if system == *ours && (processors.is_empty() || processors.contains(&processor)) {
        return Ok(());
    }
    let ours = format!("{ours} {}", processors.first().unwrap_or(&""));
    let cause = format!("that machine is {uname}, and the helper is built for {}", ours.trim_end());
    Err(Error::config(cause).remedy(OTHER_BUILD))
}

fn failure(what: &str, place: &str) -> Error {
    let (cause, remedy) = match what {
        "terminal" => (
            "it gives the other side a terminal, which would garble the link".into(),
            "take `-t` out of `exec`; for ssh, add `-T`",
        ),
        "folder" => (
            "there is no folder there from which the helper could run".into(),
            "it needs one that this user owns, that is not inside another user's, and that is not \
             mounted `noexec`. Name it by ending `exec` with `env HARNESS_HOME=/that/folder`",
        ),
        "copy" => (
            format!("the helper could not be copied to {place}"),
            "check the free space there, and that it has `head`, `wc`, `chmod` and `mv`. For \
             another folder, end `exec` with `env HARNESS_HOME=/that/folder`",
        ),
        "run" => (format!("the helper in {place} does not run there"), OTHER_BUILD),
        _ => ("its answer makes no sense".into(), "check that `exec` can run a POSIX `sh`"),
    };
    Error::new(code::UNAVAILABLE, cause).remedy(remedy)
}

/// Adds the prefix's own words, and a remedy if there is none yet.
pub fn explain(error: Error, exec: &[String], said: Said) -> Error {
    let prefix = Location::prefix(exec);
    let mut message = format!("cannot connect through `{prefix}`: {}", error.message);
    let saw_no_fault = said.status.is_none();
    if let Some(status) = said.status.filter(|_| error.remedy.is_none()) {
        message += &format!(" ({status})");
    }
    for line in said.words.iter().flat_map(|words| words.lines()) {
        message += &format!("\n  > {line}");
    }
    let remedy = error.remedy.clone().unwrap_or_else(|| {
        if saw_no_fault {
            "it must pass its input on: docker, podman and kubectl need `-i`, and ssh no `-n`"
                .into()
        } else if exec.iter().any(|word| Path::new(word).ends_with("ssh")) {
            format!(
                "`{prefix} true` must work without asking anything: run it once to accept the \
                 host's key, and log in by a key, an agent or a shared connection (ControlMaster)"
            )
        } else {
            format!("check that `echo pwd | {prefix} sh` prints a folder without asking anything")
        }
    });
    Error::new(&error.code, message).remedy(remedy)
}
