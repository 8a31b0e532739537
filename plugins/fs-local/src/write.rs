//! Writing a file: all or nothing, durably, and only over what the caller expects.

mod in_place;
mod parents;
pub mod staged;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};

use cap_std::fs::Dir;
use harness_sdk::prelude::*;
use harness_seams::fs::{Access, Expect, MAX_BYTES, Write, Written};
use parking_lot::Mutex;
use rustix::fs::{AtFlags, OFlags, Stat};

use self::parents::Parents;
use self::staged::Staged;
use crate::errors::{OnPath, invalid};
use crate::place::{Place, file_in, folder_in};
use crate::version;

/// Held from the last look at a file until it is replaced, so that of two writers with the same
/// version only one wins.
static COMMIT: Mutex<()> = Mutex::new(());

/// Serves `write`.
pub fn write(cx: &Context, request: &Write) -> Result<Written> {
    let Write { path, content, expect, .. } = request;
    if content.len() as u64 > MAX_BYTES {
        let message = format!("`{path}` would be larger than {} MiB", MAX_BYTES >> 20);
        return Err(invalid(message, "split it into several files"));
    }
    let place = Place::of(&cx.scope(), Access::Write, path)?;
    if path.ends_with('/') || path.ends_with("/.") {
        return Err(invalid(format!("`{path}` names a folder"), "add the name of a file"));
    }
    let parents = match Parents::open(&place, !matches!(expect, Expect::Version(_))) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Err(conflict(path, GONE)),
        parents => parents.on("write", path)?,
    };
    let target = Target { folder: parents.innermost(), name: &place.name, request };
    match target.check()? {
        None => target.create()?,
        Some((old, stat)) => target.replace(&old, &stat)?,
    }
    parents.keep();
    Ok(Written::new(place.shown(), version::of_bytes(content)))
}

/// Makes a change to a folder's entries durable. Some file systems can't, and by now the change
/// has happened, so a failure is only logged.
pub fn sync_folder(folder: &Dir) {
    let synced = folder_in(folder, OsStr::new(".")).and_then(|it| File::from(it).sync_all());
    if let Err(error) = synced {
        tracing::debug!("a folder could not be synced: {error}");
    }
}

const GONE: &str = "was removed after it was read";
const PRESENT: &str = "already exists";

struct Target<'a> {
    folder: &'a Dir,
    name: &'a OsStr,
    request: &'a Write,
}

impl Target<'_> {
    /// The file as it is now, provided that it meets the precondition.
    fn check(&self) -> Result<Option<(File, Stat)>> {
        let path = &self.request.path;
        let now = match file_in(self.folder, self.name, OFlags::RDONLY) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(opened.on("write", path)?),
        };
        match (&self.request.expect, &now) {
            (Expect::Anything, _) | (Expect::Absent, None) => Ok(now),
            (Expect::Absent, Some(_)) => Err(conflict(path, PRESENT)),
            (Expect::Version(_), None) => Err(conflict(path, GONE)),
            (Expect::Version(expected), Some((file, _))) => {
                let is_same = version::of_file(file).on("read", path)? == *expected;
                if is_same { Ok(now) } else { Err(conflict(path, "has changed since it was read")) }
            }
            _ => Err(Error::new(code::UNSUPPORTED, "this kind of precondition is not known")),
        }
    }

    fn create(&self) -> Result<()> {
        let Write { path, content, expect, .. } = self.request;
        let staged = Staged::new(self.folder, content, None).on("write", path)?;
        let _commit = COMMIT.lock();
        let moved = match expect {
            Expect::Absent => staged.create(self.name),
            _ => staged.replace(self.name),
        };
        match moved {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(conflict(path, PRESENT)),
            moved => moved.on("write", path),
        }
    }

    fn replace(&self, old: &File, stat: &Stat) -> Result<()> {
        let Write { path, content, .. } = self.request;
        // A rename asks only the folder's permission, and root is never refused.
        if stat.st_mode & 0o222 == 0 {
            return Err(Error::new(code::DENIED, format!("`{path}` is read-only"))
                .remedy("if it is meant to change, make it writable first"));
        }
        rustix::fs::accessat(
            self.folder,
            self.name,
            rustix::fs::Access::WRITE_OK,
            AtFlags::empty(),
        )
        .on("write", path)?;
        if stat.st_nlink > 1 {
            return self.overwrite();
        }
        let moved = match Staged::new(self.folder, content, Some((old, stat))) {
            Ok(staged) => {
                let _commit = COMMIT.lock();
                self.check()?;
                staged.replace(self.name)
            }
            Err(error) => Err(error),
        };
        match moved {
            Err(error) if forbids_renaming(&error) => self.overwrite(),
            moved => moved.on("write", path),
        }
    }

    fn overwrite(&self) -> Result<()> {
        let Write { path, content, .. } = self.request;
        let _commit = COMMIT.lock();
        self.check()?;
        let (file, stat) = file_in(self.folder, self.name, OFlags::RDWR).on("write", path)?;
        in_place::overwrite(&file, &stat, content).on("write", path)
    }
}

/// The file is writable, but its folder is not, or it is a mount point.
fn forbids_renaming(error: &io::Error) -> bool {
    use ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
}

fn conflict(path: &str, what: &str) -> Error {
    Error::new(code::CONFLICT, format!("`{path}` {what}")).remedy("read it, then try again")
}
