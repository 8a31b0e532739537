//! Reads and writes on the process's own streams.

use std::io::{self, IsTerminal, Write};
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use harness_sdk::command::printable;
use harness_sdk::prelude::*;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// How long a blocked read may go without noticing a cancel.
const GLANCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// Writes to standard error. If that fails there is nowhere left to say so.
pub fn tell(text: &str) {
    let _ = io::stderr().write_all(printable(text).as_bytes());
}

/// A line on standard error that matters less than the answer, and is dimmed on a terminal.
pub fn aside(line: &str) {
    let is_plain =
        !can_redraw() || std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let (dim, normal) = if is_plain { ("", "") } else { ("\x1b[2m", "\x1b[0m") };
    let _ = io::stderr().write_all(format!("{dim}{}{normal}\n", printable(line)).as_bytes());
}

/// Whether standard error is a terminal that takes escape sequences.
pub fn can_redraw() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

/// Replaces the line that the cursor is on.
pub fn redraw(line: &str) {
    let _ = io::stderr().write_all(format!("\r\x1b[K{line}").as_bytes());
}

/// Blocks until `source` can be read, which gives `true`, or until `limit` has passed.
pub fn wait_readable(
    cx: &Context,
    source: BorrowedFd<'_>,
    limit: Option<Duration>,
) -> Result<bool> {
    let began = Instant::now();
    loop {
        match poll(&mut [PollFd::new(&source, PollFlags::IN)], Some(&GLANCE)) {
            _ if cx.is_cancelled() => return Err(Error::cancelled()),
            Ok(0) | Err(rustix::io::Errno::INTR) => {}
            Ok(_) => return Ok(true),
            Err(error) => return Err(error.into()),
        }
        if limit.is_some_and(|limit| began.elapsed() >= limit) {
            return Ok(false);
        }
    }
}

/// Adds the next bytes of `source` to `bytes`, and gives `false` at its end.
pub fn read_more(cx: &Context, source: BorrowedFd<'_>, bytes: &mut Vec<u8>) -> Result<bool> {
    wait_readable(cx, source, None)?;
    let mut piece = [0; 1 << 16];
    match rustix::io::read(source, &mut piece) {
        Ok(count) => {
            bytes.extend(&piece[..count]);
            Ok(count > 0)
        }
        Err(rustix::io::Errno::INTR | rustix::io::Errno::AGAIN) => Ok(true),
        Err(error) => Err(error.into()),
    }
}

/// One typed line, trimmed; `None` at the end of the input.
pub fn read_line(cx: &Context, keyboard: BorrowedFd<'_>) -> Result<Option<String>> {
    let mut typed = Vec::new();
    while !typed.ends_with(b"\n") && !typed.ends_with(b"\r") {
        if !read_more(cx, keyboard, &mut typed).inspect_err(|_| tell("\n"))? {
            tell("\n");
            return Ok(None);
        }
    }
    Ok(Some(String::from_utf8_lossy(&typed).trim().into()))
}
