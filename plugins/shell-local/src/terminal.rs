//! A pseudo-terminal for one command. Only the harness holds the side that types.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;

use harness_sdk::prelude::*;
use harness_seams::shell::Window;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, ioctl_fionbio, retry_on_intr};
use rustix::termios::{InputModes, OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize};

use crate::config::Variables;

const KIND: &str = "xterm-256color";
const END_OF_INPUT: u8 = 4;
const FLAGS: OFlags = OFlags::RDWR.union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

pub struct Terminal {
    /// The screen and the keyboard. It never blocks.
    pub ours: OwnedFd,
    pub theirs: OwnedFd,
}

impl Terminal {
    /// `offered` is the one of the sandbox's own, which has a name in there.
    pub fn open(offered: Option<OwnedFd>, window: Window) -> Result<Self> {
        if window.columns == 0 || window.rows == 0 {
            let cause = "the command was not run: its terminal has no rows or no columns";
            return Err(Error::new(code::INVALID, cause));
        }
        let inside = offered.and_then(|ours| Self::around(ours, window).ok());
        let outside = || Self::around(rustix::fs::open("/dev/ptmx", FLAGS, Mode::empty())?, window);
        inside.map_or_else(outside, Ok).map_err(|error| {
            Error::from(error).context("the command was not run: no terminal could be opened")
        })
    }

    fn around(ours: OwnedFd, window: Window) -> io::Result<Self> {
        rustix::pty::grantpt(&ours)?;
        rustix::pty::unlockpt(&ours)?;
        let theirs = peer(&ours)?;
        let size =
            Winsize { ws_row: window.rows, ws_col: window.columns, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&theirs, size)?;
        let mut settings = tcgetattr(&theirs)?;
        settings.input_modes |= InputModes::IUTF8;
        tcsetattr(&theirs, OptionalActions::Now, &settings)?;
        ioctl_fionbio(&ours, true)?;
        Ok(Self { ours, theirs })
    }
}

#[cfg(target_os = "linux")]
fn peer(ours: &OwnedFd) -> rustix::io::Result<OwnedFd> {
    use rustix::pty::OpenptFlags as Flags;
    rustix::pty::ioctl_tiocgptpeer(ours, Flags::RDWR | Flags::NOCTTY | Flags::CLOEXEC)
}

#[cfg(not(target_os = "linux"))]
fn peer(ours: &OwnedFd) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(rustix::pty::ptsname(ours, Vec::new())?, FLAGS, Mode::empty())
}

/// Replaces what tells programs that there is no terminal, or the size of the user's.
pub fn announce(variables: &mut Variables) {
    variables.retain(|name, _| name != "COLUMNS" && name != "LINES");
    if variables.get(OsStr::new("TERM")).is_none_or(|kind| kind == "dumb") {
        variables.insert("TERM".into(), KIND.into());
    }
}

/// Types all of `source`, and then the key that ends input.
pub async fn type_in(cx: &Context, mut source: Stream<Blob>, keyboard: OwnedFd) -> Result<()> {
    let keyboard = Arc::new(keyboard);
    let press = |keys: Blob| {
        let keyboard = keyboard.clone();
        cx.blocking(move || Ok(write_all(&keyboard, &keys)?))
    };
    let mut is_in_line = false;
    while let Some(Ok(keys)) = source.next().await {
        is_in_line = keys.last().map_or(is_in_line, |key| !b"\r\n".contains(key));
        press(keys).await?;
    }
    // Within a line, the first only hands that line over.
    press(vec![END_OF_INPUT; 1 + usize::from(is_in_line)].into()).await
}

/// A blocking write would outlast a command that never reads.
fn write_all(keyboard: &OwnedFd, mut keys: &[u8]) -> io::Result<()> {
    while !keys.is_empty() {
        let mut watched = [PollFd::new(keyboard, PollFlags::OUT)];
        retry_on_intr(|| poll(&mut watched, None))?;
        if watched[0].revents().intersects(PollFlags::HUP | PollFlags::ERR) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        match rustix::io::write(keyboard, keys) {
            Ok(written) => keys = &keys[written..],
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
