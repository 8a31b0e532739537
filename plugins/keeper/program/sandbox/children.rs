//! The children of a guard or a warden, which commands may be able to stop or kill.

use std::time::{Duration, Instant};

use crate::sys::{self, Child, Pid, Signals};

const WUNTRACED: i32 = 2;
const STOPPED: i32 = 0x7f;
/// How long to go on with a process that does not die.
const PATIENCE: Duration = Duration::from_secs(2);
const RESCAN: Duration = Duration::from_millis(5);

/// Those that this process started. Any other child is an orphan that has lost its keeper.
#[derive(Default)]
pub struct Children(Vec<Pid>);

impl Children {
    pub fn add(&mut self, pid: Pid) {
        self.0.push(pid);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Kills those that were stopped, since they enforce no timeout, and whatever the dead left.
    pub fn tend(&mut self, signals: &Signals) {
        let began = Instant::now();
        while self.reap() && began.elapsed() < PATIENCE {
            while self.kill_orphans() && began.elapsed() < PATIENCE {
                signals.wait(&[], Some(RESCAN));
            }
        }
    }

    /// Returns whether any ended otherwise than by its own choice.
    fn reap(&mut self) -> bool {
        let (mut status, mut any_killed) = (0, false);
        while let pid @ 1.. = sys::waitpid(sys::ANY_CHILD, &mut status, sys::WNOHANG | WUNTRACED) {
            if status & 0xff == STOPPED {
                sys::kill(pid, sys::SIGKILL);
            } else {
                self.0.retain(|own| *own != pid);
                any_killed |= status != 0;
            }
        }
        any_killed
    }

    /// Returns whether there were any. See `tree.rs` for why no stranger is hit.
    fn kill_orphans(&self) -> bool {
        let mut found = false;
        for pid in sys::numbered_entries("/proc").into_iter().filter(|pid| !self.0.contains(pid)) {
            match sys::try_wait(pid) {
                Child::None => continue,
                Child::Ended { .. } => {}
                Child::Running => {
                    let group = sys::group_of(pid).filter(|it| Some(*it) != sys::group_of(0));
                    group.map(|group| sys::signal_group(group, sys::SIGKILL));
                    sys::kill(pid, sys::SIGKILL);
                }
            }
            found = true;
        }
        found
    }
}
