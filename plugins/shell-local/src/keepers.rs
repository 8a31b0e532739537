//! The keeper processes. One that a command left clean runs the next, so that the usual command
//! costs no process but its own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Weak;
use std::time::Duration;

use harness_sdk::prelude::*;
use parking_lot::Mutex;
use rustix::io::retry_on_intr;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use crate::image;
use crate::wire::{DESCRIPTORS, Job, Report};

const MOST_IDLE: usize = 4;
/// Longer than a keeper goes on trying to end its processes.
const DISMISSAL: Duration = Duration::from_secs(3);

/// A keeper process. Dropping this waits until it has ended its processes and exited.
pub struct Keeper {
    link: UnixStream,
    process: Mutex<Child>,
}

impl Keeper {
    /// Waits for the answer to a job. There is none if the keeper was killed.
    pub fn report(&self) -> Option<Report> {
        let mut bytes = [0; Report::SIZE];
        (&self.link).read_exact(&mut bytes).ok()?;
        Report::decode(bytes)
    }

    fn send(&self, job: &[u8], descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(DESCRIPTORS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(descriptors));
        let message = [IoSlice::new(&[0]), IoSlice::new(job)];
        let sent =
            retry_on_intr(|| sendmsg(&self.link, &message, &mut control, SendFlags::empty()))?;
        (&self.link).write_all(&job[sent.saturating_sub(1)..])
    }

    fn hang_up(&self) {
        let _ = self.link.shutdown(Shutdown::Write);
    }

    fn reap(&self) {
        let _ = self.process.lock().wait();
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

pub struct Keepers {
    environment: BTreeMap<OsString, OsString>,
    cache: PathBuf,
    roll: Mutex<Roll>,
}

#[derive(Default)]
struct Roll {
    all: Vec<Weak<Keeper>>,
    idle: Vec<Arc<Keeper>>,
    dismissed: bool,
}

impl Keepers {
    pub fn new(environment: BTreeMap<OsString, OsString>, cache: PathBuf) -> Self {
        Self { environment, cache, roll: Mutex::default() }
    }

    /// Gives `job` to an idle keeper, or to a new one.
    pub fn assign(&self, job: &Job, fds: [BorrowedFd<'_>; DESCRIPTORS]) -> Result<Arc<Keeper>> {
        let job = job.encode();
        let idle = self.roll.lock().idle.pop();
        // An idle keeper may have been killed. Nothing has run then, so another can try.
        if let Some(keeper) = idle.filter(|keeper| keeper.send(&job, &fds).is_ok()) {
            return Ok(keeper);
        }
        let keeper = self.start()?;
        keeper.send(&job, &fds).map_err(|error| {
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

    /// Ends every keeper, and so every process, and waits until they are gone.
    pub async fn dismiss(&self, cx: &Context) -> Result<()> {
        let all: Vec<_> = {
            let mut roll = self.roll.lock();
            let all = roll.all.iter().filter_map(Weak::upgrade).collect();
            *roll = Roll { dismissed: true, ..Roll::default() };
            all
        };
        if all.is_empty() {
            return Ok(());
        }
        all.iter().for_each(|keeper| keeper.hang_up());
        let gone = cx.blocking(move || {
            all.iter().for_each(|keeper| keeper.reap());
            Ok(())
        });
        cx.timeout(DISMISSAL, gone).await.map_err(|error| error.context("ending commands"))?
    }

    fn start(&self) -> Result<Arc<Keeper>> {
        let (link, far_end) = UnixStream::pair()?;
        let process = image::run(&self.cache, |program| {
            let mut command = Command::new(program);
            // A name that a search for the harness, to kill it, won't find.
            command.arg0("keeper").env_clear().envs(&self.environment).current_dir("/");
            command.stdin(OwnedFd::from(far_end.try_clone()?));
            command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()
        })?;
        let keeper = Arc::new(Keeper { link, process: Mutex::new(process) });
        let mut roll = self.roll.lock();
        if roll.dismissed {
            return Err(Error::cancelled());
        }
        roll.all.retain(|keeper| keeper.strong_count() > 0);
        roll.all.push(Arc::downgrade(&keeper));
        Ok(keeper)
    }
}
