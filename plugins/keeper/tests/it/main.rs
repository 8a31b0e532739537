//! The keeper's program alone. `shell-local` and `mcp-client` test what it does for them.

#![cfg(target_os = "linux")]

use std::process::{Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

#[test]
fn a_keeper_that_fails_when_nobody_listens_any_more_still_ends() {
    for part in [&[][..], &["warden"]] {
        let (_, unread) = std::io::pipe().unwrap();
        let mut keeper = Command::new(concat!(env!("OUT_DIR"), "/keeper"));
        let mut keeper = keeper.args(part).stdin(Stdio::null()).stderr(unread).spawn().unwrap();
        let ended = pidfd_open(Pid::from_child(&keeper), PidfdFlags::empty()).unwrap();
        let patience = Timespec { tv_sec: 30, tv_nsec: 0 };
        poll(&mut [PollFd::new(&ended, PollFlags::IN)], Some(&patience)).unwrap();
        keeper.kill().unwrap();
        assert_eq!(keeper.wait().unwrap().code(), Some(1));
    }
}
