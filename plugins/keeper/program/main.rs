//! The keeper: a small program that runs commands and answers for every process that they start.
//!
//! Its stdin is a socket to the harness. However the harness ends, the socket closes, and the
//! keeper ends its descendants. It runs one command at a time, so they are all that command's. If
//! a command leaves some running, the keeper takes no other and stays until they are gone.
//!
//! With arguments, it plays one of the parts in `sandbox/` instead.
//!
//! `build.rs` compiles it with plain rustc, so it can use no crate.

#[cfg(target_os = "linux")]
mod sandbox;
mod sys;
mod tree;
mod wire;

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use tree::Tree;
use wire::{Ending, Job, Report};

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let outcome = match args.as_slice() {
        #[cfg(target_os = "linux")]
        [part, args @ ..] => sandbox::play(part, args),
        _ => keep(),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "{error}");
    ExitCode::FAILURE
}

fn keep() -> io::Result<()> {
    let signals = sys::detach()?;
    let link = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    loop {
        let (job, [leash, stdin, stdout, stderr]) = receive(&link)?;
        let deadline = job.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let has_terminal = job.has_terminal;
        let command = command(job, [stdin, stdout, stderr]);
        let mut tree = match Tree::start(command, has_terminal, &signals) {
            Ok(tree) => tree,
            Err(error) => {
                let errno = error.raw_os_error().unwrap_or(sys::EINVAL);
                send(
                    &link,
                    Report { ending: Ending::NotStarted, status: Some(errno), busy: false },
                )?;
                continue;
            }
        };
        let ending = watch(&mut tree, &link, &leash.into(), deadline);
        if ending != Ending::Exited {
            tree.end();
        }
        let busy = !tree.is_empty();
        send(&link, Report { ending, status: tree.status(), busy })?;
        if busy {
            while ending == Ending::Exited && !tree.is_empty() && !tree.wait(&[link.as_fd()], None)
            {
            }
            return Ok(());
        }
    }
}

fn receive(link: &UnixStream) -> io::Result<(Job, [OwnedFd; wire::DESCRIPTORS])> {
    let (_, descriptors) = sys::receive_descriptors(link.as_fd())?;
    let job = Job::decode(&wire::read_frame(link)?);
    Ok(job.zip(descriptors.try_into().ok()).ok_or(io::ErrorKind::InvalidData)?)
}

fn send(mut link: &UnixStream, report: Report) -> io::Result<()> {
    link.write_all(&report.encode())
}

fn command(job: Job, [stdin, stdout, stderr]: [OwnedFd; 3]) -> Command {
    let mut command = Command::new(job.program);
    command.args(job.args).env_clear().envs(job.env).current_dir(job.folder);
    let stdin = if job.has_input { stdin.into() } else { Stdio::null() };
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    command
}

/// Waits until the shell exits or has to be stopped.
fn watch(
    tree: &mut Tree,
    link: &UnixStream,
    mut leash: &File,
    mut deadline: Option<Instant>,
) -> Ending {
    let mut time_left = None;
    loop {
        let has_news = tree.wait(&[leash.as_fd(), link.as_fd()], deadline);
        let now = Instant::now();
        if tree.status().is_some() {
            return Ending::Exited;
        } else if has_news {
            // The harness writes nothing to the link while a command runs: it has closed it.
            let mut order = [0];
            if sys::is_readable(link.as_fd()) || leash.read_exact(&mut order).is_err() {
                return Ending::Stopped;
            } else if order == [wire::PAUSE] {
                time_left = deadline.take().map(|deadline| deadline - now).or(time_left);
            } else if let Some(left) = time_left.take() {
                deadline = now.checked_add(left);
            }
        } else if deadline.is_some_and(|deadline| now >= deadline) {
            return Ending::TimedOut;
        }
    }
}
