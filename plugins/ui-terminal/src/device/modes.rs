//! Raw mode, and the reports that the terminal is asked for.

use std::io;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

use super::rescue;

/// Bracketed paste, focus reports, and keys that tell Shift-Enter from Enter.
const ENTER: &str = "\x1b[?2004h\x1b[?1004h\x1b[>1u";
/// It also undoes what a frame that was cut short may have left.
pub const LEAVE: &str = "\x1b[<u\x1b[?1004l\x1b[?2004l\x1b[?2026l\x1b[?7h\x1b[0m\x1b[?25h";

pub struct Raw(());

impl Raw {
    pub fn enter() -> io::Result<Self> {
        // A background job stops here until it is in front, and only then are the modes its own.
        rustix::termios::tcdrain(io::stdin())?;
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        raw.output_modes = before.output_modes;
        rescue::arm(before);
        let entered = Self(());
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        write(ENTER);
        Ok(entered)
    }

    pub fn is_in_force(&self) -> bool {
        tcgetattr(io::stdin()).is_ok_and(|now| !now.local_modes.contains(LocalModes::ICANON))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        rescue::restore();
    }
}

/// In as few writes as can be, and with no lock, so that a signal handler may call it. If the
/// terminal has gone, the keyboard reports that.
pub fn write(text: &str) {
    let (out, mut rest) = (rustix::stdio::stdout(), text.as_bytes());
    while !rest.is_empty() {
        match rustix::io::write(out, rest) {
            Ok(count) => rest = &rest[count..],
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => drop(poll(&mut [PollFd::new(&out, PollFlags::OUT)], None)),
            Err(_) => return,
        }
    }
}
