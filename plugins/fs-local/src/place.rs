//! From a caller's path to a place inside a granted folder.
//!
//! The real path is judged, and then reached by handle, a folder at a time and through no link.
//! So a link that is swapped in after the decision leads nowhere.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use harness_checkout::paths::{self, Resolved};
use harness_sdk::prelude::*;
use harness_seams::fs::{Access, Kind};
use harness_seams::scope::{DATA, DATA_VARIABLE, ScopeExt};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat};

use crate::errors::{OnPath, invalid};
use crate::judge::Request;

const MAX_PATH_BYTES: usize = 4096;

/// Flags for every open: never wait for the other end of a FIFO, nor gain a terminal.
pub const QUIETLY: OFlags = OFlags::CLOEXEC.union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

/// A path that the scope allows. Nothing need exist there.
pub struct Place {
    /// Absolute, and free of links and `..`.
    pub real: PathBuf,
    /// The granted folder that holds it or, under a permit, the nearest folder that exists.
    pub root: Dir,
    /// The way from there to its folder.
    pub folder: PathBuf,
    /// Its name in that folder: `.` for the granted folder itself.
    pub name: OsString,
}

impl Place {
    /// Where `path` leads.
    pub fn of(scope: &Scope, access: Access, path: &str) -> Result<Self> {
        Self::open(&Request::new(scope, access, path)?)
    }

    /// For looking at a link itself.
    pub fn of_entry(scope: &Scope, path: &str) -> Result<Self> {
        Self::open(&Request { access: Access::Read, ..Request::new(scope, Access::Remove, path)? })
    }

    fn open(request: &Request<'_>) -> Result<Self> {
        let root = request.root()?;
        let inside = request.real.strip_prefix(root)?;
        Ok(Self {
            root: descend(CWD, root).on("open", &text(root))?,
            folder: Path::new(".").join(inside.parent().unwrap_or(inside)),
            name: inside.file_name().unwrap_or(OsStr::new(".")).into(),
            real: request.real.clone(),
        })
    }

    /// Opens the folder that holds it.
    pub fn parent(&self) -> io::Result<Dir> {
        descend(&self.root, &self.folder)
    }

    /// The real path, for a reply.
    pub fn shown(&self) -> String {
        text(&self.real)
    }
}

/// Opens a folder by a way that has no link in it. Even a link that stays inside the granted
/// folder could lead to what is barred there.
pub fn descend(from: impl AsFd, way: &Path) -> io::Result<Dir> {
    Ok(Dir::from_std_file(paths::descend(from, way)?.into()))
}

/// `path` joined to the workspace, with its links and `..` still in it.
pub fn absolute(scope: &Scope, path: &str) -> Result<PathBuf> {
    if path.len() > MAX_PATH_BYTES {
        let message = format!("the path is {} bytes long, over {MAX_PATH_BYTES}", path.len());
        return Err(invalid(message, "use a shorter one"));
    }
    if path.contains('\0') {
        return Err(invalid("the path holds a NUL character", "remove it"));
    }
    if path == "~" || path.starts_with("~/") {
        let remedy = "give an absolute path, or start with `./` if a folder has that name";
        return Err(invalid(format!("the `~` in `{path}` is not expanded"), remedy));
    }
    if let Some((data, rest)) =
        scope.labels.get(DATA).zip(Path::new(path).strip_prefix(format!("${DATA_VARIABLE}")).ok())
    {
        return Ok(Path::new(data).join(rest));
    }
    if Path::new(path).is_absolute() {
        return Ok(path.into());
    }
    let workspace = Path::new(scope.workspace()?);
    if !workspace.is_absolute() {
        let message = format!("the scope's workspace, `{}`, is not absolute", workspace.display());
        return Err(Error::new(code::DENIED, message));
    }
    Ok(workspace.join(path))
}

/// Follows every link of an absolute path. Parts that are missing or hidden stay as they are, so
/// that a new file and a dangling link have a real path too.
pub fn real_path(path: &Path) -> Result<PathBuf> {
    let Resolved { real, is_endless, .. } = Resolved::new(path);
    if is_endless {
        let cause = format!("the links of `{}` form a loop", path.display());
        return Err(invalid(cause, "remove one of them"));
    }
    Ok(real)
}

/// The same, except that a link at the end of `path` is not followed.
pub fn real_entry(path: &Path) -> Result<PathBuf> {
    match path.parent().zip(path.file_name()) {
        Some((folder, name)) => Ok(real_path(folder)?.join(name)),
        None => real_path(path),
    }
}

/// Describes an entry of `folder`, without following it.
pub fn stat_in(folder: impl AsFd, name: &OsStr) -> io::Result<Stat> {
    Ok(rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Opens an entry of `folder` that is itself a folder.
pub fn folder_in(folder: impl AsFd, name: &OsStr) -> io::Result<OwnedFd> {
    let flags = QUIETLY | OFlags::DIRECTORY | OFlags::NOFOLLOW;
    Ok(rustix::fs::openat(folder, name, flags, Mode::empty())?)
}

/// Opens an entry of `folder` that is a regular file.
pub fn file_in(folder: impl AsFd, name: &OsStr, access: OFlags) -> io::Result<(File, Stat)> {
    // Opening a device can act on it, and opening a FIFO wakes its writer.
    require_file(&stat_in(&folder, name)?)?;
    regular(rustix::fs::openat(folder, name, access | QUIETLY | OFlags::NOFOLLOW, Mode::empty())?)
}

/// Checks that what was opened is a regular file.
pub fn regular(handle: OwnedFd) -> io::Result<(File, Stat)> {
    let stat = rustix::fs::fstat(&handle)?;
    require_file(&stat).map(|()| (handle.into(), stat))
}

fn require_file(stat: &Stat) -> io::Result<()> {
    let what = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => return Ok(()),
        FileType::Directory => return Err(io::ErrorKind::IsADirectory.into()),
        FileType::Symlink => "a link",
        FileType::Fifo => "a named pipe",
        FileType::Socket => "a socket",
        _ => "a device",
    };
    Err(io::Error::other(format!("it is {what}, not a regular file")))
}

/// The contract's name for what `stat` describes.
pub fn kind(stat: &Stat) -> Kind {
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => Kind::File,
        FileType::Directory => Kind::Folder,
        FileType::Symlink => Kind::Link,
        _ => Kind::Special,
    }
}

/// A name or path, for a reply.
pub fn text(path: impl AsRef<OsStr>) -> String {
    path.as_ref().to_string_lossy().into()
}
