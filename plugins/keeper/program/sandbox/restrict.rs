//! Adds mounts to a running sandbox, from outside: nothing inside has the capability.
//!
//! Every path is looked up in the sandbox's own view, so a link that a command swaps in can bring
//! nothing new within its reach.

use std::ffi::{OsString, c_ulong};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use super::during;
use super::sys::{self, MS_BIND, MS_NODEV, MS_NOEXEC, MS_NOSUID, MS_RDONLY, MS_REC, MS_REMOUNT};
use crate::wire::Restriction;

/// Stdin is the mount namespace, and `args` are pairs of a restriction and a path.
pub fn run(args: &[OsString]) -> io::Result<()> {
    sys::enter_mount_namespace(io::stdin().as_fd()).map_err(during("entering the sandbox"))?;
    for [name, path] in args.as_chunks().0 {
        let restriction = Restriction::named(name).ok_or(io::ErrorKind::InvalidInput)?;
        apply(restriction, path.as_ref()).map_err(during(path.display()))?;
    }
    Ok(())
}

fn apply(restriction: Restriction, path: &Path) -> io::Result<()> {
    let bind = |source: &Path| sys::mount_at(source, path, c"", MS_BIND | MS_REC);
    match restriction {
        Restriction::Pin => bind(path),
        Restriction::Freeze => bind(path).and_then(|()| make_read_only(path, MS_NODEV)),
        Restriction::Seal => make_read_only(path, 0),
        Restriction::Cover => match path.metadata() {
            Ok(found) if found.is_dir() => {
                sys::mount_at("tmpfs".as_ref(), path, c"tmpfs", MS_RDONLY | MS_NOSUID | MS_NODEV)
            }
            Ok(_) => bind("/dev/null".as_ref()).and_then(|()| make_read_only(path, MS_NODEV)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(error) => Err(error),
        },
    }
}

fn make_read_only(path: &Path, more: c_ulong) -> io::Result<()> {
    let flags = MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | more;
    let remount = |flags| sys::mount_at(path, path, c"", flags);
    // A mount that had `noexec` outside must keep it.
    remount(flags).or_else(|_| remount(flags | MS_NOEXEC))
}
