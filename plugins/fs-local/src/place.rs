//! From a caller's path to a place inside a granted folder.
//!
//! The real path decides which folder is asked for. The handle of that folder is what confines
//! the access, so a link that is swapped in after the decision leads nowhere outside it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Component, Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use harness_sdk::prelude::*;
use harness_sdk::protocol::Folders;
use harness_seams::fs::{Kind, Resolve, Resolved};
use harness_seams::scope::ScopeExt;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat};

use crate::errors::{OnPath, invalid};

const MAX_PATH_BYTES: usize = 4096;
const MAX_LINKS: usize = 40;

/// Flags for every open: never wait for the other end of a FIFO, nor gain a terminal.
pub const QUIETLY: OFlags = OFlags::CLOEXEC.union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

/// Which grant a call needs.
#[derive(Clone, Copy)]
pub enum Access {
    /// `readable`.
    Read,
    /// `writable`.
    Write,
}

/// A path that the scope allows. Nothing need exist there.
pub struct Place {
    /// Absolute, and free of links and `..`.
    pub real: PathBuf,
    /// The granted folder that holds it.
    pub root: Dir,
    /// That folder's real path.
    granted: PathBuf,
    /// The way from there to its folder.
    pub folder: PathBuf,
    /// Its name in that folder: `.` for the granted folder itself.
    pub name: OsString,
}

impl Place {
    /// Where `path` leads.
    pub fn of(scope: &Scope, access: Access, path: &str) -> Result<Self> {
        Self::judge(scope, access, path, real_path(&absolute(scope, path)?)?)
    }

    /// The same, except that a link at the end of `path` is not followed.
    pub fn of_entry(scope: &Scope, access: Access, path: &str) -> Result<Self> {
        let asked = absolute(scope, path)?;
        let real = match asked.parent().zip(asked.file_name()) {
            Some((folder, name)) => real_path(folder)?.join(name),
            None => real_path(&asked)?,
        };
        Self::judge(scope, access, path, real)
    }

    fn judge(scope: &Scope, access: Access, path: &str, real: PathBuf) -> Result<Self> {
        let granted = match access {
            Access::Read => scope.readable(),
            Access::Write => scope.writable(),
        };
        let roots = granted.iter().map(Path::new).filter(|root| root.is_absolute());
        // The outermost, because a granted folder's own handle can't remove it.
        let root = roots.filter_map(|root| real_path(root).ok());
        let Some(root) = root.filter(|root| real.starts_with(root)).min() else {
            return Err(outside(access, granted, path, &real));
        };
        let inside = real.strip_prefix(&root)?;
        Ok(Self {
            root: Dir::open_ambient_dir(&root, ambient_authority()).on("open", &text(&root))?,
            folder: Path::new(".").join(inside.parent().unwrap_or(inside)),
            name: inside.file_name().unwrap_or(OsStr::new(".")).into(),
            real,
            granted: root,
        })
    }

    /// Refuses the harness's own files, where a change could turn approvals off for the next run.
    /// They are left open only to a grant that names their folder, or one inside it.
    pub fn unless_own(self, folders: &Folders) -> Result<Self> {
        let own = [&folders.config, &folders.data, &folders.cache].map(|folder| real_path(folder));
        let is_own = |path: &Path| own.iter().flatten().any(|folder| path.starts_with(folder));
        if is_own(&self.real) && !is_own(&self.granted) {
            let message = format!("`{}` is one of the harness's own files", self.shown());
            return Err(
                Error::new(code::DENIED, message).remedy("ask the user to make this change")
            );
        }
        Ok(self)
    }

    /// Opens the folder that holds it.
    pub fn parent(&self) -> io::Result<Dir> {
        self.root.open_dir(&self.folder)
    }

    /// The real path, for a reply.
    pub fn shown(&self) -> String {
        text(&self.real)
    }
}

/// Serves `resolve`.
pub fn resolve(cx: &Context, request: &Resolve) -> Result<Resolved> {
    let scope = cx.scope();
    let real = real_path(&absolute(&scope, &request.path)?)?;
    let reads = request.access == harness_seams::fs::Access::Read;
    let granted = if reads { scope.readable() } else { scope.writable() };
    Ok(Resolved::new(text(&real), !granted.iter().any(|root| real.starts_with(root))))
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
    fn follow(real: &mut PathBuf, path: &Path, links_left: &mut usize) -> Option<()> {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => _ = real.pop(),
                Component::RootDir | Component::Prefix(_) => real.push(part),
                Component::Normal(name) => {
                    real.push(name);
                    if let Ok(target) = real.read_link() {
                        *links_left = links_left.checked_sub(1)?;
                        real.pop();
                        follow(real, &target, links_left)?;
                    }
                }
            }
        }
        Some(())
    }
    let (mut real, mut links_left) = (PathBuf::new(), MAX_LINKS);
    follow(&mut real, path, &mut links_left).map(|()| real).ok_or_else(|| {
        invalid(format!("the links of `{}` form a loop", path.display()), "remove one of them")
    })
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

fn outside(access: Access, granted: &[String], path: &str, real: &Path) -> Error {
    let done = match access {
        Access::Read => "read",
        Access::Write => "changed",
    };
    let subject = if real == Path::new(path) {
        format!("`{path}` is")
    } else {
        format!("`{path}` is really `{}`, which is", real.display())
    };
    let remedy = match granted {
        [] => format!("no folder may be {done} here"),
        _ => format!("stay inside {}, or ask the user to allow more", granted.join(", ")),
    };
    Error::new(code::DENIED, format!("{subject} outside the folders that may be {done}"))
        .remedy(remedy)
        .details(json!({ "path": text(real) }))
}
