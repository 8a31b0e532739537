//! Catches what plugins and their children write to standard error, which would tear the screen.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};

use harness_sdk::command::printable;
use rustix::stdio::dup2_stderr;

use crate::mail::{News, Post};

const MAX_LINE_BYTES: u64 = 1 << 16;

pub struct Strays {
    original: OwnedFd,
}

impl Strays {
    /// What the user has sent elsewhere still goes there.
    pub fn catch(post: Post) -> io::Result<Self> {
        let strays = Self { original: io::stderr().as_fd().try_clone_to_owned()? };
        if io::stderr().is_terminal() {
            let ((reader, writer), original) = (io::pipe()?, strays.original()?.into());
            let pass_on = move || pass_on(reader, &post, original);
            std::thread::Builder::new().name("stderr".into()).spawn(pass_on)?;
            dup2_stderr(writer)?;
        }
        Ok(strays)
    }

    pub fn original(&self) -> io::Result<OwnedFd> {
        self.original.try_clone()
    }
}

impl Drop for Strays {
    fn drop(&mut self) {
        let _ = dup2_stderr(&self.original);
    }
}

/// A child may keep the pipe for longer than the conversation lasts.
fn pass_on(reader: PipeReader, post: &Post, mut original: File) -> io::Result<()> {
    let (mut reader, mut line) = (BufReader::new(reader), Vec::new());
    while reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        let text = String::from_utf8_lossy(&line);
        if post.unbounded_send(News::Stray(text.trim_end().into())).is_err() {
            original.write_all(printable(&text).as_bytes())?;
        }
        line.clear();
    }
    Ok(())
}
