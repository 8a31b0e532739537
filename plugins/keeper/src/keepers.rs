//! The keeper processes. One that a command left clean runs the next, so that the usual command
//! costs no process but its own.

use std::io::{self, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Child;
use std::sync::Weak;

use harness_sdk::prelude::*;
use parking_lot::Mutex;
use rustix::io::retry_on_intr;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use crate::image;
use crate::wire::{DESCRIPTORS, Job, Report};

const MOST_IDLE: usize = 4;

/// Writes a byte that carries `descriptors`, and then `message`.
pub fn send(
    mut link: &UnixStream,
    message: &[u8],
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(descriptors));
    }
    let parts = [IoSlice::new(&[0]), IoSlice::new(message)];
    let sent = retry_on_intr(|| sendmsg(link, &parts, &mut control, SendFlags::empty()))?;
    link.write_all(&message[sent.saturating_sub(1)..])
}

/// A keeper process. Dropping this has it end its processes, and waits for that if it is our child.
pub struct Keeper {
    link: UnixStream,
    process: Option<Mutex<Child>>,
}

impl Keeper {
    /// Waits for the answer to a job. There is none if the keeper was killed.
    pub fn report(&self) -> Option<Report> {
        let mut bytes = [0; Report::SIZE];
        (&self.link).read_exact(&mut bytes).ok()?;
        Report::decode(bytes)
    }

    fn hang_up(&self) {
        let _ = self.link.shutdown(Shutdown::Write);
    }

    /// Waits for it to exit, if it is our child.
    pub fn reap(&self) {
        self.process.iter().for_each(|process| drop(process.lock().wait()));
    }
}

/// Readable when the keeper has reported or exited.
impl AsFd for Keeper {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.link.as_fd()
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.hang_up();
        self.reap();
    }
}

/// Starts a keeper, and gives the link to it.
type Source = dyn Fn() -> Result<(UnixStream, Option<Child>)> + Send + Sync;

/// Those of one sandbox, or those outside any.
pub struct Keepers {
    source: Box<Source>,
    roll: Mutex<Roll>,
}

#[derive(Default)]
struct Roll {
    all: Vec<Weak<Keeper>>,
    idle: Vec<Arc<Keeper>>,
    dismissed: bool,
}

impl Keepers {
    /// Each is started by `source`.
    pub fn new(
        source: impl Fn() -> Result<(UnixStream, Option<Child>)> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { source: Box::new(source), roll: Mutex::default() })
    }

    /// Those in no sandbox. Their program may be written to `cache`.
    pub fn unconfined(cache: PathBuf) -> Arc<Self> {
        Self::new(move || {
            let (link, far_end) = UnixStream::pair()?;
            let process =
                image::run(&cache, |it| it.stdin(OwnedFd::from(far_end.try_clone()?)).spawn())?;
            Ok((link, Some(process)))
        })
    }

    /// Whether a command is running, or has left something running.
    #[cfg(target_os = "linux")]
    pub fn has_processes(&self) -> bool {
        let roll = self.roll.lock();
        roll.all.iter().filter(|keeper| keeper.strong_count() > 0).count() > roll.idle.len()
    }

    /// Gives `job` to an idle keeper, or to a new one.
    pub fn assign(&self, job: &Job, fds: [BorrowedFd<'_>; DESCRIPTORS]) -> Result<Arc<Keeper>> {
        let job = job.encode();
        let idle = self.roll.lock().idle.pop();
        // An idle keeper may have been killed. Nothing has run then, so another can try.
        if let Some(keeper) = idle.filter(|keeper| send(&keeper.link, &job, &fds).is_ok()) {
            return Ok(keeper);
        }
        let keeper = self.start()?;
        send(&keeper.link, &job, &fds).map_err(|error| {
            Error::from(error).context("the command was not run: its keeper process is gone")
        })?;
        Ok(keeper)
    }

    /// Takes back a keeper that has no processes.
    pub fn release(&self, keeper: Arc<Keeper>) {
        let mut roll = self.roll.lock();
        if !roll.dismissed && roll.idle.len() < MOST_IDLE {
            roll.idle.push(keeper);
        }
    }

    /// Has every keeper end its processes and exit, and returns them.
    pub fn hang_up(&self) -> Vec<Arc<Keeper>> {
        let mut roll = self.roll.lock();
        let all: Vec<_> = roll.all.iter().filter_map(Weak::upgrade).collect();
        *roll = Roll { dismissed: true, ..Roll::default() };
        all.iter().for_each(|keeper| keeper.hang_up());
        all
    }

    fn start(&self) -> Result<Arc<Keeper>> {
        let (link, process) = (self.source)()?;
        let keeper = Arc::new(Keeper { link, process: process.map(Mutex::new) });
        let mut roll = self.roll.lock();
        if roll.dismissed {
            return Err(Error::cancelled());
        }
        roll.all.retain(|keeper| keeper.strong_count() > 0);
        roll.all.push(Arc::downgrade(&keeper));
        Ok(keeper)
    }
}
