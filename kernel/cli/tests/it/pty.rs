//! Runs the launcher on a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt as _;
use std::process::Command;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::support::{CommandExt, Running};

pub struct Terminal {
    /// First, so that a drop kills it before it can see its terminal close.
    pub run: Running,
    pub keyboard_and_screen: File,
    /// Every byte that was written to it.
    pub screen: Vec<u8>,
}

impl Terminal {
    /// Starts `command` with this as its controlling terminal and all three streams, unless
    /// `redirect` changes some.
    pub fn start(command: Command, redirect: impl FnOnce(&mut Command)) -> Self {
        Self::sized(command, (0, 0), redirect)
    }

    /// The same with so many columns and rows.
    pub fn sized(
        mut command: Command,
        size: (u16, u16),
        redirect: impl FnOnce(&mut Command),
    ) -> Self {
        let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC).unwrap();
        grantpt(&ours).and_then(|()| unlockpt(&ours)).unwrap();
        let name = ptsname(&ours, Vec::new()).unwrap();
        let flags =
            rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let theirs = rustix::fs::open(name, flags, rustix::fs::Mode::empty()).unwrap();
        resize(&theirs, size);
        let copy = || theirs.try_clone().unwrap();
        command.stdin(copy()).stdout(copy()).stderr(copy());
        redirect(&mut command);
        #[expect(unsafe_code, reason = "only the child itself can take a controlling terminal")]
        // SAFETY: two system calls, which allocate nothing and take no lock.
        unsafe {
            command.pre_exec(move || {
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(&theirs)?)
            });
        }
        Self { keyboard_and_screen: ours.into(), screen: Vec::new(), run: command.start() }
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen).replace("\r\n", "\n")
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        while !self.screen().contains(text) {
            assert!(self.read(), "{text:?} never came:\n{}", self.screen());
        }
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard_and_screen.write_all(keys.as_bytes()).unwrap();
    }

    /// Asserts the exit status, and gives all that was shown.
    #[track_caller]
    pub fn finish(mut self, status: i32) -> String {
        while self.read() {}
        let screen = self.screen();
        assert_eq!(self.run.wait().status, Some(status), "{screen}");
        screen
    }

    /// Waits for more, and gives `false` at the end.
    pub fn read(&mut self) -> bool {
        let patience = Timespec { tv_sec: 60, tv_nsec: 0 };
        let ready =
            poll(&mut [PollFd::new(&self.keyboard_and_screen, PollFlags::IN)], Some(&patience));
        assert_ne!(ready.unwrap(), 0, "the terminal fell silent:\n{}", self.screen());
        let mut piece = [0; 4096];
        let count = self.keyboard_and_screen.read(&mut piece).unwrap_or(0);
        self.screen.extend(&piece[..count]);
        count > 0
    }
}

pub fn resize(terminal: impl AsFd, (ws_col, ws_row): (u16, u16)) {
    tcsetwinsize(terminal, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}
