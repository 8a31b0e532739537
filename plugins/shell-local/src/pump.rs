//! Reading a command's output, on a thread of its own.
//!
//! A reactor would be woken by every write of a flood. A thread can let the pipe fill instead.

use std::io::{self, PipeWriter};
use std::os::fd::OwnedFd;
use std::sync::Weak;
use std::time::{Duration, Instant};

use harness_sdk::prelude::*;
use harness_seams::shell::Event;
use parking_lot::Mutex;
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionread, read, retry_on_intr};
use tokio::sync::mpsc::Sender;

use crate::keepers::Keeper;
use crate::terminal::Terminal;
use crate::wire::{Ending, Report};

/// How long output is still taken after the shell has exited, if it left a process behind: the
/// `tee` of `> >(tee log)` writes just after that.
const AFTERMATH: Duration = Duration::from_millis(100);
/// A process closes its pipes just before it is seen to exit.
const EXITING: Duration = Duration::from_millis(10);
/// After this many bytes, output is read in large pieces.
const FLOOD: usize = 1 << 20;
const FLOOD_PIPE: usize = 512 * 1024;
/// Too short for a fast writer to fill the larger pipe.
const FLOOD_PAUSE: Duration = Duration::from_micros(100);
/// How many times a flood's pipe is emptied into one piece, since each piece wakes the whole turn.
const FLOOD_READS: usize = 4;
/// More than a terminal can hold, so that one piece after the exit has all that is left.
const SCREEN_PIECE: usize = 128 * 1024;

/// A pipe or terminal that a command writes to.
pub struct Outlet {
    pipe: OwnedFd,
    /// The command's side of a terminal. While this is open, a program may close and reopen it.
    terminal: Option<OwnedFd>,
    event: fn(Blob) -> Event,
    total: usize,
    enlarged: bool,
    spares: Arc<Spares>,
}

/// A flood's buffers, for use again: fresh pages would cost more than the reading.
type Spares = Mutex<Vec<Vec<u8>>>;

struct Lent(Vec<u8>, Weak<Spares>);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some(spares) = self.1.upgrade() {
            self.0.clear();
            spares.lock().push(std::mem::take(&mut self.0));
        }
    }
}

impl Outlet {
    pub fn new(event: fn(Blob) -> Event) -> io::Result<(Self, PipeWriter)> {
        let (pipe, writer) = io::pipe()?;
        Ok((Self::of(pipe.into(), None, event), writer))
    }

    pub fn screen(Terminal { ours, theirs }: Terminal) -> Self {
        Self::of(ours, Some(theirs), |bytes| Event::Output { bytes })
    }

    fn of(pipe: OwnedFd, terminal: Option<OwnedFd>, event: fn(Blob) -> Event) -> Self {
        Self { pipe, terminal, event, total: 0, enlarged: false, spares: Arc::default() }
    }

    /// Takes what it holds now, and waits only in a flood. `None` means that it has been closed.
    fn take(&mut self) -> Option<Blob> {
        match (&self.terminal, self.enlarged) {
            (Some(_), _) => self.take_from_screen().map(Blob::from),
            (None, false) => self.take_from_pipe().map(Blob::from),
            (None, true) => self.take_from_flood(),
        }
    }

    /// A terminal gives a few kilobytes at a time, and ^C may empty it after it was ready.
    fn take_from_screen(&self) -> Option<Vec<u8>> {
        let (mut bytes, mut piece) = (Vec::new(), [0; 4096]);
        while bytes.len() < SCREEN_PIECE {
            match retry_on_intr(|| read(&self.pipe, &mut piece)) {
                Ok(count @ 1..) => bytes.extend_from_slice(&piece[..count]),
                Err(Errno::AGAIN) => break,
                _ => return (!bytes.is_empty()).then_some(bytes),
            }
        }
        Some(bytes)
    }

    /// One that is ready and empty has been closed.
    fn take_from_pipe(&mut self) -> Option<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.held()?);
        retry_on_intr(|| read(&self.pipe, spare_capacity(&mut bytes))).ok()?;
        if self.total < FLOOD {
            self.total += bytes.len();
            self.enlarged = self.total >= FLOOD && self.enlarge();
        }
        Some(bytes)
    }

    /// The first read takes all that is there, so one after the command's exit loses nothing.
    fn take_from_flood(&self) -> Option<Blob> {
        let mut bytes = self.spares.lock().pop().unwrap_or_default();
        bytes.reserve_exact(self.held()?.max(FLOOD_PIPE));
        for left in (0..FLOOD_READS).rev() {
            retry_on_intr(|| read(&self.pipe, spare_capacity(&mut bytes))).ok()?;
            if left == 0 || bytes.len() > FLOOD_PIPE / 4 * 3 {
                break;
            }
            std::thread::sleep(FLOOD_PAUSE);
            if self.held().is_none() {
                break;
            }
        }
        // A trickle after a flood must not hold a large buffer for each few bytes.
        let lent = Lent(bytes, Arc::downgrade(&self.spares));
        Some(if lent.0.len() < FLOOD_PIPE / 8 { lent.0.clone().into() } else { Blob::new(lent) })
    }

    fn held(&self) -> Option<usize> {
        usize::try_from(ioctl_fionread(&self.pipe).ok()?).ok().filter(|held| *held > 0)
    }

    fn enlarge(&self) -> bool {
        #[cfg(target_os = "linux")]
        return rustix::pipe::fcntl_setpipe_size(&self.pipe, FLOOD_PIPE).is_ok();
        #[cfg(not(target_os = "linux"))]
        return false;
    }

    fn should_fill(&self) -> bool {
        self.enlarged && ioctl_fionread(&self.pipe).is_ok_and(|held| held < FLOOD_PIPE as u64 / 4)
    }
}

pub struct Pump {
    outlets: Vec<Outlet>,
    events: Option<Sender<Result<Event>>>,
}

impl Pump {
    pub fn new(outlets: Vec<Outlet>, events: Sender<Result<Event>>) -> Self {
        Self { outlets, events: Some(events) }
    }

    /// Passes on all that the command writes, and returns the keeper's report.
    pub fn until_report(&mut self, keeper: &Keeper) -> Option<Report> {
        while !self.turn(Some(keeper), None) {}
        let mut report = keeper.report();
        if let Some(report @ Report { ending: Ending::Exited, busy: true, .. }) = &mut report {
            report.busy = !self.await_stragglers(keeper);
        }
        self.turn(None, Some(Duration::ZERO));
        self.events = None;
        report
    }

    /// Keeps the pipes open and empty, so that a process in the background can go on writing.
    pub fn discard_until_gone(&mut self, keeper: &Keeper) {
        while !self.turn(Some(keeper), None) {}
    }

    /// Passes on output for a little longer. Returns whether the last process ended meanwhile.
    fn await_stragglers(&mut self, keeper: &Keeper) -> bool {
        let deadline = Instant::now() + AFTERMATH;
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            if self.outlets.is_empty() {
                return self.turn(Some(keeper), Some(EXITING));
            } else if self.turn(Some(keeper), Some(left)) {
                return true;
            }
        }
        false
    }

    /// Waits for something to happen, and empties each pipe once. Returns whether the keeper has
    /// something to say.
    fn turn(&mut self, keeper: Option<&Keeper>, limit: Option<Duration>) -> bool {
        if self.outlets.iter().any(Outlet::should_fill) {
            std::thread::sleep(FLOOD_PAUSE);
        }
        let pipes = self.outlets.iter().map(|outlet| PollFd::new(&outlet.pipe, PollFlags::IN));
        let link = keeper.map(|keeper| PollFd::new(keeper, PollFlags::IN));
        let mut watched: Vec<_> = pipes.chain(link).collect();
        let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
        let _ = retry_on_intr(|| poll(&mut watched, limit.as_ref()));
        let ready: Vec<_> = watched.iter().map(|each| !each.revents().is_empty()).collect();

        let mut ready = ready.into_iter();
        self.outlets.retain_mut(|outlet| {
            if ready.next() != Some(true) {
                return true;
            }
            let Some(bytes) = outlet.take() else { return false };
            if let Some(events) = self.events.as_ref().filter(|_| !bytes.is_empty()) {
                let _ = events.blocking_send(Ok((outlet.event)(bytes)));
            }
            true
        });
        ready.next() == Some(true)
    }
}
