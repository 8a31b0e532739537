//! The warden is a sandbox's first process. It confines itself, and every keeper is a fork of it.
//!
//! Commands have its rights and its user, but it is not dumpable, so they can't trace it or a
//! keeper, or take their descriptors. A keeper started by `exec` would be dumpable for a moment.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use super::children::Children;
use super::{during, loopback, sys as linux};
use crate::sys;
use crate::wire::{Confinement, Request};

/// Time for the keepers to end their commands, TERM first.
const FAREWELL: Duration = Duration::from_secs(1);

pub fn run() -> io::Result<()> {
    let signals = sys::detach()?;
    let mut link = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (_, mut ruleset) = sys::receive_descriptors(link.as_fd())?;
    confine(&Confinement::read(&link)?, ruleset.pop())?;
    link.write_all(&[0])?;

    let mut keepers = Children::default();
    loop {
        let is_asked = signals.wait(&[link.as_fd()], None);
        keepers.tend(&signals);
        if is_asked && answer(&link, &mut keepers).is_err() {
            break;
        }
    }
    let deadline = Instant::now() + FAREWELL;
    while !keepers.is_empty() && Instant::now() < deadline {
        signals.wait(&[], Some(deadline - Instant::now()));
        keepers.tend(&signals);
    }
    // A failure has the guard look for what is left.
    if keepers.is_empty() { Ok(()) } else { Err(io::ErrorKind::TimedOut.into()) }
}

fn confine(confinement: &Confinement, ruleset: Option<OwnedFd>) -> io::Result<()> {
    if !confinement.isolated_folders.is_empty() {
        isolate().map_err(during("making namespaces"))?;
        freeze_all_but(&confinement.isolated_folders).map_err(during("making mounts read-only"))?;
    }
    linux::drop_privileges(confinement.overrides_modes).map_err(during("dropping privileges"))?;
    if let Some(ruleset) = ruleset {
        linux::enforce_landlock(ruleset.as_fd()).map_err(during("Landlock"))?;
    }
    linux::install_filter(&confinement.filter).map_err(during("seccomp"))?;
    if !confinement.socket_filter.is_empty() {
        loopback::start(&confinement.socket_filter).map_err(during("tying sockets to loopback"))?;
    }
    Ok(())
}

fn isolate() -> io::Result<()> {
    let namespaces = linux::CLONE_NEWNET | linux::CLONE_NEWIPC | linux::CLONE_NEWNS;
    let (user, group) = (linux::geteuid(), linux::getegid());
    if linux::unshare(namespaces) != 0 {
        sys::check(linux::unshare(linux::CLONE_NEWUSER | namespaces))?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    linux::raise_loopback()
}

/// Landlock does not look at changes of a file's mode, owner or times, but a mount does.
fn freeze_all_but(folders: &[OsString]) -> io::Result<()> {
    let root = Path::new("/");
    if folders.iter().any(|folder| folder == root) {
        return Ok(());
    }
    linux::mount_at(root, root, c"", linux::MS_REC | linux::MS_PRIVATE)?;
    let copies = folders.iter().map(|folder| linux::copy_mounts(folder.as_ref()));
    let copies = copies.collect::<io::Result<Vec<_>>>()?;
    linux::make_all_read_only()?;
    copies
        .iter()
        .zip(folders)
        .try_for_each(|(copy, at)| linux::attach_mounts(copy.as_fd(), at.as_ref()))?;
    // Semaphores need it. Landlock's rule for the temp folder holds wherever that is mounted.
    let shared_memory = Path::new("/dev/shm");
    let is_needed = folders.iter().any(|folder| Path::new(folder).starts_with(shared_memory));
    match folders.last().filter(|_| !is_needed && shared_memory.is_dir()) {
        Some(temp) => {
            linux::attach_mounts(linux::copy_mounts(temp.as_ref())?.as_fd(), shared_memory)
        }
        None => Ok(()),
    }
}

fn answer(mut link: &UnixStream, keepers: &mut Children) -> io::Result<()> {
    let (request, _) = sys::receive_descriptors(link.as_fd())?;
    let open = |path| File::open(path).map(OwnedFd::from);
    let made = match Request::decode(request).ok_or(io::ErrorKind::InvalidData)? {
        Request::Keeper => start_keeper(keepers),
        Request::Socket4 => linux::tcp_socket(linux::AF_INET, 0),
        Request::Socket6 => linux::tcp_socket(linux::AF_INET6, 0),
        Request::Table4 => open("/proc/self/net/tcp"),
        Request::Table6 => open("/proc/self/net/tcp6"),
        Request::MountNamespace => open("/proc/self/ns/mnt"),
        Request::Terminal => linux::open_terminal(),
    };
    match made {
        Ok(fd) => sys::send_descriptor(link.as_fd(), 0, fd.as_fd()),
        Err(error) => link.write_all(&[error.raw_os_error().unwrap_or(sys::EINVAL) as u8]),
    }
}

fn start_keeper(keepers: &mut Children) -> io::Result<OwnedFd> {
    let (near, far) = UnixStream::pair()?;
    keepers.add(linux::fork_with_stdin(near.as_fd(), || drop(crate::keep()))?);
    Ok(far.into())
}
