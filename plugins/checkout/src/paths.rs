//! Following paths on a file system that commands can change.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Mode, OFlags, openat};

const MOST_LINKS: usize = 40;

/// Where a path leads, whether or not anything is there.
#[derive(Clone)]
pub struct Resolved {
    /// Free of links and `..`.
    pub real: PathBuf,
    /// The links on the way, each with its content.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// There were too many to follow them all, as in a loop.
    pub is_endless: bool,
}

impl Resolved {
    /// Follows an absolute path.
    pub fn new(path: &Path) -> Self {
        let mut resolved = Self { real: "/".into(), links: Vec::new(), is_endless: false };
        resolved.follow(path);
        resolved
    }

    /// Goes on from here, without following the way so far again.
    pub fn join(&self, path: &Path) -> Self {
        let mut resolved = self.clone();
        resolved.follow(path);
        resolved
    }

    fn follow(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::ParentDir => drop(self.real.pop()),
                Component::CurDir => {}
                _ => self.real.push(component),
            }
            if matches!(component, Component::Normal(_))
                && let Ok(target) = self.real.read_link()
            {
                if self.links.len() == MOST_LINKS {
                    self.is_endless = true;
                    continue;
                }
                self.links.push((self.real.clone(), target.clone()));
                self.real.pop();
                self.follow(&target);
            }
        }
    }
}

/// Where an absolute path leads.
pub fn real(path: &Path) -> PathBuf {
    Resolved::new(path).real
}

/// Opens a folder by a way that has no link in it.
pub fn descend(from: impl AsFd, way: &Path) -> io::Result<OwnedFd> {
    // Passing through a folder needs no right to list it.
    #[cfg(target_os = "linux")]
    const PURPOSE: OFlags = OFlags::PATH;
    #[cfg(not(target_os = "linux"))]
    const PURPOSE: OFlags = OFlags::RDONLY;
    let flags = PURPOSE | OFlags::CLOEXEC | OFlags::DIRECTORY | OFlags::NOFOLLOW;
    let mut names = way.iter();
    let first = openat(from, names.next().unwrap_or(".".as_ref()), flags, Mode::empty())?;
    Ok(names.try_fold(first, |at, name| openat(at, name, flags, Mode::empty()))?)
}

/// Tells a file from one that has taken its place, and perhaps its inode number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity(u64, u64, Option<SystemTime>);

impl From<&Metadata> for Identity {
    fn from(found: &Metadata) -> Self {
        let changed = || found.modified().ok().filter(|_| found.is_file());
        Self(found.dev(), found.ino(), found.created().ok().or_else(changed))
    }
}

/// What a folder holds, or nothing if it can't be listed.
pub fn entries(folder: &Path) -> impl Iterator<Item = std::fs::DirEntry> + use<> {
    folder.read_dir().into_iter().flatten().flatten()
}

/// The folders in a folder, and no links to them. A link has none.
pub fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = (!folder.is_symlink()).then(|| entries(folder)).into_iter().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
    folders.map(|entry| entry.path())
}

/// What a plain file of at most `limit` bytes holds. It never waits, as it would on a FIFO.
pub fn read(path: &Path, limit: u64) -> Option<Vec<u8>> {
    path.symlink_metadata().ok().filter(|found| found.is_file() && found.len() <= limit)?;
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let mut content = Vec::new();
    file.take(limit).read_to_end(&mut content).ok().map(|_| content)
}
