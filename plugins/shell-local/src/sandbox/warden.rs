//! The harness's end of a sandbox's processes. See `program/sandbox/` in `harness-keeper`.

use std::ffi::OsString;
use std::fs::DirBuilder;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use harness_sdk::prelude::*;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use crate::wire::{Confinement, Request, Restriction};
use crate::{image, keepers};

/// The guard gives its own executable to its child as stdout.
const PROGRAM: [&str; 2] = ["/proc/self/fd/1", "warden"];
const PATIENCE: Duration = Duration::from_secs(20);

/// A sandbox's temp folder. The guard removes it, if one gets to start.
pub struct Temp(pub PathBuf);

impl Temp {
    pub fn new() -> Result<Self> {
        let name = format!("harness-{:012x}", RandomState::new().hash_one(()) >> 16);
        let make = |parent: PathBuf| {
            let folder = parent.canonicalize()?.join(&name);
            DirBuilder::new().mode(0o700).create(&folder).map(|()| Self(folder))
        };
        make(std::env::temp_dir()).or_else(|_| make("/tmp".into())).map_err(|error| {
            Error::failed(format!("no temp folder can be made: {error}"))
                .remedy("set TMPDIR to a folder that can be written")
        })
    }
}

impl Drop for Temp {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir(&self.0);
    }
}

/// How a sandbox is to be started.
#[derive(Default)]
pub struct Launch {
    /// The program that starts the warden, with its arguments, if there is one.
    pub wrapper: Vec<OsString>,
    pub confinement: Confinement,
    pub ruleset: Option<OwnedFd>,
}

/// Dropping this ends the sandbox, and waits until its processes are gone.
pub struct Warden {
    link: Mutex<UnixStream>,
    guard: Mutex<Child>,
    cache: PathBuf,
    _temp: Temp,
}

impl Warden {
    pub fn start(cache: &Path, temp: Temp, launch: Launch) -> Result<Self> {
        let (link, far_end) = UnixStream::pair()?;
        link.set_read_timeout(Some(PATIENCE))?;
        let mut guard = image::run(cache, |command| {
            command.arg("guard").arg(&temp.0).args(&launch.wrapper).args(PROGRAM);
            command.stdin(OwnedFd::from(far_end.try_clone()?)).stderr(Stdio::piped()).spawn()
        })?;
        drop(far_end);
        let ruleset = Vec::from_iter(launch.ruleset.as_ref().map(AsFd::as_fd));
        let ready = keepers::send(&link, &launch.confinement.encode(), &ruleset)
            .and_then(|()| (&link).read_exact(&mut [0]));
        match ready {
            Ok(()) => guard.stderr = None,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                // Its child dies with it.
                let _ = guard.kill().and_then(|()| guard.wait());
                return Err(Error::failed("it did not start in time"));
            }
            Err(_) => return Err(complaint(guard)),
        }
        Ok(Self {
            link: Mutex::new(link),
            guard: Mutex::new(guard),
            cache: cache.into(),
            _temp: temp,
        })
    }

    pub fn request(&self, request: Request) -> io::Result<OwnedFd> {
        let mut link = self.link.lock();
        link.write_all(&[request as u8])?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut control, mut errno) = (RecvAncillaryBuffer::new(&mut space), [0]);
        let flags = RecvFlags::CMSG_CLOEXEC;
        retry_on_intr(|| recvmsg(&*link, &mut [IoSliceMut::new(&mut errno)], &mut control, flags))
            // A late answer would be taken for that of the next request.
            .inspect_err(|_| drop(link.shutdown(Shutdown::Both)))?;
        let received = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        received.ok_or_else(|| match errno {
            [0] => io::Error::other("the sandbox has ended"),
            [errno] => io::Error::from_raw_os_error(errno.into()),
        })
    }

    /// Adds mounts.
    pub fn restrict(&self, steps: &[(Restriction, &Path)]) -> Result<()> {
        let namespace = self.request(Request::MountNamespace)?;
        let mut helper = image::run(&self.cache, |command| {
            command.arg("restrict");
            for (restriction, path) in steps {
                command.arg(restriction.name()).arg(path);
            }
            command.stdin(namespace.try_clone()?).stderr(Stdio::piped()).spawn()
        })?;
        if helper.wait()?.success() { Ok(()) } else { Err(complaint(helper)) }
    }

    /// It says nothing unasked, so anything to read is the end.
    pub fn is_alive(&self) -> bool {
        let link = self.link.lock();
        let mut watched = [PollFd::new(&*link, PollFlags::IN)];
        retry_on_intr(|| poll(&mut watched, Some(&Timespec::default()))) == Ok(0)
    }

    pub fn hang_up(&self) {
        let _ = self.link.lock().shutdown(Shutdown::Write);
    }

    pub fn end(&self) {
        self.hang_up();
        let _ = self.guard.lock().wait();
    }
}

impl Drop for Warden {
    fn drop(&mut self) {
        self.end();
    }
}

/// What a process that has failed said.
fn complaint(process: Child) -> Error {
    let said = process.wait_with_output().map(|output| output.stderr).unwrap_or_default();
    let said = String::from_utf8_lossy(&said);
    Error::failed(said.lines().next().unwrap_or("it ended without saying why"))
}
