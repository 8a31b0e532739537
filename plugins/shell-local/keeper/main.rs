//! The keeper: a small program that runs commands and answers for every process that they start.
//!
//! Its stdin is a socket to the harness. However the harness ends, the socket closes, and the
//! keeper ends its descendants. It runs one command at a time, so they are all that command's. If
//! a command leaves some running, the keeper takes no other and stays until they are gone.
//!
//! `build.rs` compiles it with plain rustc, so it can use no crate.

mod sys;
mod tree;
mod wire;

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Instant;

use tree::Tree;
use wire::{Ending, Job, Report};

fn main() -> io::Result<()> {
    let signals = sys::detach()?;
    let link = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    loop {
        let (job, [leash, stdin, stdout, stderr]) = receive(&link)?;
        let deadline = job.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut tree = match Tree::start(command(job, [stdin, stdout, stderr]), &signals) {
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
        let ending = watch(&mut tree, &link, &leash, deadline);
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

fn receive(mut link: &UnixStream) -> io::Result<(Job, [OwnedFd; wire::DESCRIPTORS])> {
    let descriptors = sys::receive_descriptors(link.as_fd())?;
    let mut length = [0; size_of::<usize>()];
    link.read_exact(&mut length)?;
    let mut body = vec![0; usize::from_ne_bytes(length)];
    link.read_exact(&mut body)?;
    Ok((Job::decode(&body).ok_or(io::ErrorKind::InvalidData)?, descriptors))
}

fn send(mut link: &UnixStream, report: Report) -> io::Result<()> {
    link.write_all(&report.encode())
}

fn command(job: Job, [stdin, stdout, stderr]: [OwnedFd; 3]) -> Command {
    let mut command = Command::new(job.program);
    command.args(job.args).envs(job.env).current_dir(job.folder);
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    command
}

/// Waits until the shell exits or has to be stopped.
fn watch(tree: &mut Tree, link: &UnixStream, leash: &OwnedFd, deadline: Option<Instant>) -> Ending {
    loop {
        // The harness writes nothing while a command runs: either is ready only once closed.
        let let_go = tree.wait(&[link.as_fd(), leash.as_fd()], deadline);
        if tree.status().is_some() {
            return Ending::Exited;
        } else if let_go {
            return Ending::Stopped;
        } else if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Ending::TimedOut;
        }
    }
}
