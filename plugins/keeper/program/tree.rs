//! A command's processes, and how to end them all.
//!
//! On Linux every orphan among them becomes the keeper's child. Signals go only to the groups of
//! children that have not been reaped, whose ids can't have passed to a stranger; and since a
//! group lies within one session, and the command has its own, every member is a descendant.
//! Deeper groups are reached as their parents die.

use std::io;
use std::os::fd::BorrowedFd;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::sys::{self, Child, Pid, Signals};

/// From TERM to KILL. A cancelled call must be able to answer within its own grace period.
const GRACE: Duration = Duration::from_millis(500);
/// How long to go on with a process that can't be killed, such as another user's.
const PATIENCE: Duration = Duration::from_secs(2);
/// No signal tells of an adoption, so the children are listed again this often.
const RESCAN: Duration = Duration::from_millis(20);
const ADOPTS_ORPHANS: bool = cfg!(target_os = "linux");

/// Dropping it ends whatever is left.
pub struct Tree<'a> {
    signals: &'a Signals,
    shell: Pid,
    status: Option<i32>,
    ended: bool,
}

impl<'a> Tree<'a> {
    pub fn start(command: Command, has_terminal: bool, signals: &'a Signals) -> io::Result<Self> {
        let shell = sys::spawn_in_session(command, has_terminal)?;
        Ok(Self { signals, shell, status: None, ended: false })
    }

    /// The shell's wait status, once it has one.
    pub fn status(&self) -> Option<i32> {
        self.status
    }

    pub fn is_empty(&mut self) -> bool {
        !self.reap(sys::ANY_CHILD) && (ADOPTS_ORPHANS || !sys::signal_group(self.shell, 0))
    }

    /// Sleeps until a child ends, the deadline passes or one of `watched` is ready. Returns
    /// whether it was the last.
    pub fn wait(&mut self, watched: &[BorrowedFd<'_>], deadline: Option<Instant>) -> bool {
        let mut limit = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if !ADOPTS_ORPHANS && self.status.is_some() {
            limit = limit.or(Some(GRACE));
        }
        let ready = self.signals.wait(watched, limit);
        self.reap(sys::ANY_CHILD);
        ready
    }

    /// Sends TERM once to each group, and after a while KILL.
    pub fn end(&mut self) {
        let began = Instant::now();
        let mut asked = Vec::new();
        while !self.ended && !self.is_empty() && began.elapsed() < GRACE + PATIENCE {
            for group in self.groups() {
                if began.elapsed() >= GRACE {
                    sys::signal_group(group, sys::SIGKILL);
                } else if !asked.contains(&group) {
                    asked.push(group);
                    sys::signal_group(group, sys::SIGTERM);
                    // A stopped process can't act on TERM.
                    sys::signal_group(group, sys::SIGCONT);
                }
            }
            self.wait(&[], Some(Instant::now() + RESCAN));
        }
        self.ended = true;
    }

    /// The process groups of the living children.
    fn groups(&mut self) -> Vec<Pid> {
        if !ADOPTS_ORPHANS {
            return vec![self.shell];
        }
        // `/proc` only suggests ids: it is `waitpid` that says which are children.
        let listed = sys::numbered_entries("/proc").into_iter().chain([self.shell]);
        let children = listed.filter(|pid| *pid > 0 && self.reap(*pid));
        let mut groups: Vec<_> = children.filter_map(sys::group_of).collect();
        groups.sort_unstable();
        groups.dedup();
        groups
    }

    /// Reaps those of `which` that have ended. Returns whether any is still running.
    fn reap(&mut self, which: Pid) -> bool {
        loop {
            match sys::try_wait(which) {
                Child::Ended { pid, status } if pid == self.shell => {
                    self.status.get_or_insert(status);
                }
                Child::Ended { .. } => {}
                Child::Running => return true,
                Child::None => return false,
            }
        }
    }
}

impl Drop for Tree<'_> {
    fn drop(&mut self) {
        self.end();
    }
}
