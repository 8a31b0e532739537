//! New contents in a temporary file, which one rename puts in place.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::fchown;

use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags, RenameFlags, Stat};
use rustix::io::Errno;

/// A complete file on disk under a temporary name, which goes when this is dropped.
pub struct Staged<'a> {
    folder: &'a Dir,
    name: String,
}

impl<'a> Staged<'a> {
    /// Writes `content`, with the owner, mode and attributes of the file that it is to replace.
    pub fn new(folder: &'a Dir, content: &[u8], old: Option<(&File, &Stat)>) -> io::Result<Self> {
        // A private file's new contents are never open to others, not even briefly.
        let mode = Mode::from_raw_mode(if old.is_some() { 0o600 } else { 0o666 });
        let (staged, mut file) = Self::empty(folder, mode)?;
        file.write_all(content)?;
        if let Some((old, stat)) = old {
            inherit(&file, old, stat)?;
        }
        file.sync_all()?;
        Ok(staged)
    }

    /// A file for the caller to fill.
    pub fn empty(folder: &'a Dir, mode: Mode) -> io::Result<(Self, File)> {
        let name = temporary_name();
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = rustix::fs::openat(folder, &name, flags, mode)?;
        Ok((Self { folder, name }, file.into()))
    }

    /// A link.
    pub fn link(folder: &'a Dir, target: &[u8]) -> io::Result<Self> {
        let name = temporary_name();
        rustix::fs::symlinkat(target, folder, &name)?;
        Ok(Self { folder, name })
    }

    /// Gives it this name, in place of any file that has it.
    pub fn replace(self, name: &OsStr) -> io::Result<()> {
        self.folder.rename(&self.name, self.folder, name)
    }

    /// Gives it this name, unless something has it.
    pub fn create(self, name: &OsStr) -> io::Result<()> {
        let folder = self.folder;
        match rustix::fs::renameat_with(folder, &self.name, folder, name, RenameFlags::NOREPLACE) {
            // This file system has no such rename.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                match folder.hard_link(&self.name, folder, name) {
                    Err(_) if folder.symlink_metadata(name).is_err() => self.replace(name),
                    linked => linked,
                }
            }
            renamed => Ok(renamed?),
        }
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        let _ = self.folder.remove_file(&self.name);
    }
}

fn temporary_name() -> String {
    format!(".harness-{:016x}.tmp", fastrand::u64(..))
}

fn inherit(new: &File, old: &File, stat: &Stat) -> io::Result<()> {
    // Only root may give a file away, but a member of its group may keep that.
    let _ = fchown(new, Some(stat.st_uid), Some(stat.st_gid))
        .or_else(|_| fchown(new, None, Some(stat.st_gid)));
    copy_attributes(new, old);
    // Last, because a change of owner clears the set-id bits. A file system with fixed modes
    // refuses any change, so none is asked for unless it is needed.
    if rustix::fs::fstat(new)?.st_mode != stat.st_mode {
        rustix::fs::fchmod(new, Mode::from_raw_mode(stat.st_mode))?;
    }
    Ok(())
}

/// Copies the extended attributes that this user may set. On Linux they include the access list.
fn copy_attributes(new: &File, old: &File) {
    const MAX_BYTES: usize = 64 << 10;
    let (mut names, mut value) = (vec![0_u8; MAX_BYTES], vec![0_u8; MAX_BYTES]);
    let length = rustix::fs::flistxattr(old, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(length) = rustix::fs::fgetxattr(old, name, &mut value[..]) {
            let _ =
                rustix::fs::fsetxattr(new, name, &value[..length], rustix::fs::XattrFlags::empty());
        }
    }
}
