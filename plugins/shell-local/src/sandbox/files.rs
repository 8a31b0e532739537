//! Reading and moving files that a command made, and may still be changing.
//!
//! No link is followed, so that none of this can be turned on a file outside the sandbox.

use std::ffi::OsStr;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use harness_checkout::paths::descend;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, chmod, fstat, openat, renameat, statat, symlinkat};
use rustix::io::Errno;

const LONGEST_TEXT: u64 = 1 << 20;

fn open_parent(path: &Path) -> io::Result<(OwnedFd, &OsStr)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    Ok((descend(CWD, parent)?, name))
}

/// What a plain file of up to 1 MiB holds.
pub fn read(path: &Path) -> Option<Vec<u8>> {
    let (folder, name) = open_parent(path).ok()?;
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(openat(folder, name, flags, Mode::empty()).ok()?);
    file.metadata().ok().filter(|found| found.is_file() && found.len() <= LONGEST_TEXT)?;
    let mut content = Vec::new();
    file.take(LONGEST_TEXT).read_to_end(&mut content).ok().map(|_| content)
}

pub fn create(path: &Path, content: &[u8]) -> io::Result<()> {
    let (folder, name) = open_parent(path)?;
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    File::from(openat(folder, name, flags, Mode::from_raw_mode(0o644))?).write_all(content)
}

pub fn link(path: &Path, target: &Path) -> io::Result<()> {
    let (folder, name) = open_parent(path)?;
    Ok(symlinkat(target, folder, name)?)
}

/// Gives it a name that means nothing to any program, and returns that.
pub fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let (folder, name) = open_parent(path)?;
    let mut aside = format!("{}.blocked", name.display());
    if statat(&folder, &aside, AtFlags::SYMLINK_NOFOLLOW).is_ok() {
        aside += &format!("-{:012x}", RandomState::new().hash_one(()) >> 16);
    }
    renameat(&folder, name, &folder, &aside)?;
    Ok(path.with_file_name(aside))
}

/// Gives the owner back these rights to a folder, if a command has taken them away.
pub fn unlock(folder: &Path, rights: Mode) -> io::Result<()> {
    let handle = descend(CWD, folder)?;
    let mode = Mode::from_raw_mode(fstat(&handle)?.st_mode);
    if !mode.contains(rights) {
        chmod(format!("/proc/self/fd/{}", handle.as_raw_fd()), mode | rights)?;
    }
    Ok(())
}
