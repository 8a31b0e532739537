//! Lists the workspace and decides what a snapshot covers, before anything is read or stored.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use harness_sdk::prelude::*;
use parking_lot::Mutex;
use rustix::fs::{FileType, Stat};

use super::arrivals::Began;
use super::capture::{Limits, Manner};
use super::stamps::{Stamp, stamp};
use super::tree::{Gap, Kind, Node};
use crate::bars::Hidden;
use crate::entries::names;
use crate::errors::{OnPath, invalid};
use crate::place::{Place, folder_in, stat_in};
use crate::queue::{self, MAX_DEPTH, Queue, on_each_core};
use crate::search::ignores::Ignores;

pub struct Listing {
    /// Each folder that could be listed, by its path from the root. Entries are in name order.
    pub folders: Vec<(PathBuf, Vec<Entry>)>,
    /// How many entries are to be recorded, and their size.
    pub count: u64,
    pub bytes: u64,
}

pub struct Entry {
    pub name: OsString,
    /// Unless it has a gap, its hash is yet to be filled in.
    pub node: Node,
    pub stamp: Option<Stamp>,
}

/// Says whether a path from the root is to be recorded although it is ignored.
pub type Kept<'a> = &'a (dyn Fn(&Path) -> bool + Sync);

struct Walk<'a> {
    root: &'a Path,
    limits: &'a Limits,
    is_hidden: &'a (dyn Fn(&Path, bool) -> bool + Sync),
    is_kept: Kept<'a>,
    began: SystemTime,
    stretch: Option<Began>,
    folders: Mutex<Vec<(PathBuf, Vec<Entry>)>>,
    count: AtomicU64,
    bytes: AtomicU64,
}

struct Folder {
    handle: OwnedFd,
    rules: Rules,
    /// Its subfolders that are entered only for what is tracked or kept in them, in name order.
    ignored: Vec<OsString>,
    /// Those that may have been moved during the stretch, likewise.
    stirred: Vec<OsString>,
}

#[derive(Clone)]
struct Rules {
    ignores: Arc<Ignores>,
    checkout: Option<Arc<Checkout>>,
    ignores_all: bool,
    is_stirred: bool,
    depth: usize,
}

struct Checkout {
    path: PathBuf,
    /// In order. The index is read only once something in the checkout is ignored.
    tracked: OnceLock<Vec<OsString>>,
}

pub fn list(
    cx: &Context,
    root: &Place,
    limits: &Limits,
    is_kept: Kept<'_>,
    manner: Manner,
) -> Result<Listing> {
    let scope = cx.scope();
    let hidden = Hidden::of(&scope)?;
    let walk = Walk {
        root: &root.real,
        limits,
        is_hidden: &hidden.below(&root.real),
        is_kept,
        began: SystemTime::now(),
        stretch: manner.began,
        folders: Mutex::default(),
        count: 0.into(),
        bytes: 0.into(),
    };
    let checkout = root.real.ancestors().find(|it| it.join(".git").exists()).map(Checkout::new);
    let rules = Rules {
        ignores: Ignores::above(root),
        checkout,
        ignores_all: false,
        is_stirred: false,
        depth: 0,
    };
    let handle = root.parent().and_then(|at| folder_in(at, &root.name));
    let first = handle.and_then(|handle| walk.expand(handle, &root.real, rules));
    let queue = Queue::new(first.on("list", &root.shown())?);
    on_each_core(|| {
        while let Some((entry, mut turn)) = queue.take() {
            if !manner.gives_up(cx) && walk.excess().is_none() {
                // One that can't be listed is missing from `folders`, and so gets a gap.
                turn.found = walk.enter(&entry).unwrap_or_default();
            }
        }
    });
    if manner.gives_up(cx) {
        return Err(Error::cancelled());
    }
    if let Some(excess) = walk.excess() {
        let cause = format!("`{}` holds more than {excess}", root.shown());
        return Err(invalid(cause, "list what need not be kept in a `.gitignore`"));
    }
    let Walk { folders, count, bytes, .. } = walk;
    Ok(Listing {
        folders: folders.into_inner(),
        count: count.into_inner(),
        bytes: bytes.into_inner(),
    })
}

impl Walk<'_> {
    fn excess(&self) -> Option<String> {
        let Limits { files, bytes, .. } = self.limits;
        match (self.count.load(Relaxed) > *files, self.bytes.load(Relaxed) > *bytes) {
            (true, _) => Some(format!("{files} files")),
            (_, true) => Some(format!("{bytes} bytes")),
            _ => None,
        }
    }

    fn enter(&self, entry: &queue::Entry<Folder>) -> io::Result<Vec<queue::Entry<Folder>>> {
        let Folder { handle, rules, ignored, stirred } = &*entry.parent;
        if rules.depth == MAX_DEPTH {
            return Ok(Vec::new());
        }
        let [ignores_all, is_stirred] = [ignored, stirred]
            .map(|names| names.binary_search_by(|it| it.as_os_str().cmp(entry.name())).is_ok());
        let rules = Rules { ignores_all, is_stirred, depth: rules.depth + 1, ..rules.clone() };
        self.expand(folder_in(handle, entry.name())?, entry.path.as_ref(), rules)
    }

    /// Lists one folder, and gives its subfolders.
    fn expand(
        &self,
        handle: OwnedFd,
        folder: &Path,
        mut rules: Rules,
    ) -> io::Result<Vec<queue::Entry<Folder>>> {
        let mut names = names(&handle)?;
        names.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        let holds =
            |name: &str| names.binary_search_by(|it| it.0.as_os_str().cmp(name.as_ref())).is_ok();
        rules.ignores = rules.ignores.enter(folder, |name| name.starts_with(".git") && holds(name));
        if holds(".git") {
            (rules.checkout, rules.ignores_all) = (Some(Checkout::new(folder)), false);
        }
        let (mut entries, mut path) = (Vec::with_capacity(names.len()), PathBuf::new());
        let (mut ignored, mut below, mut count, mut bytes) = (Vec::new(), Vec::new(), 0, 0u64);
        let mut stirred = Vec::new();
        for (name, _) in names {
            let stat = match stat_in(&handle, &name) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                stat => stat?,
            };
            path.as_mut_os_string().clear();
            path.extend([folder.as_os_str(), &name]);
            let (mut node, is_ignored) = self.judge(&path, &name, &stat, &rules);
            // Moving a folder leaves the times of what is in it alone.
            let is_new = || rules.is_stirred && !(self.is_kept)(self.relative(&path));
            let stretch =
                self.stretch.filter(|it| node.gap.is_none() && (it.has_stirred(&stat) || is_new()));
            if node.is_tree() {
                below.push(path.clone().into_os_string());
                ignored.extend(is_ignored.then(|| name.clone()));
                stirred.extend(stretch.map(|_| name.clone()));
            } else {
                node.was_moved = stretch.is_some_and(|it| it.found(&path, &stat));
            }
            let is_content = node.gap.is_none() && node.kind != Kind::Folder;
            count += u64::from(node.gap.is_none());
            bytes = bytes.saturating_add(if is_content { stat.st_size as u64 } else { 0 });
            let stamp = is_content.then(|| stamp(&path, &stat, self.began)).flatten();
            entries.push(Entry { name, node, stamp });
        }
        self.count.fetch_add(count, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
        self.folders.lock().push((self.relative(folder).into(), entries));
        let parent = Arc::new(Folder { handle, rules, ignored, stirred });
        let waiting = |path| queue::Entry { path, is_folder: true, parent: parent.clone() };
        Ok(below.into_iter().map(waiting).collect())
    }

    /// An entry's node, and whether git's rules ignore it.
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ among systems")]
    fn judge(&self, path: &Path, name: &OsStr, stat: &Stat, rules: &Rules) -> (Node, bool) {
        let file_type = FileType::from_raw_mode(stat.st_mode);
        let kind = match file_type {
            FileType::Directory => Kind::Folder,
            FileType::Symlink => Kind::Link,
            _ => Kind::File,
        };
        let is_ignored = rules.ignores_all || rules.ignores.git_ignores(path, kind == Kind::Folder);
        let is_tracked = || rules.checkout.as_ref().is_some_and(|it| it.tracks(path));
        let gap = if name.eq_ignore_ascii_case(".git") {
            Gap::Git
        } else if (self.is_hidden)(path, false) {
            Gap::Hidden
        } else if is_ignored && !is_tracked() && !(self.is_kept)(self.relative(path)) {
            Gap::Ignored
        } else if kind == Kind::File && file_type != FileType::RegularFile {
            Gap::Special
        } else if kind == Kind::File && stat.st_size as u64 > self.limits.file_bytes {
            Gap::Large
        } else {
            let mode = if kind == Kind::Link { 0 } else { stat.st_mode as u16 & 0o7777 };
            let owner = (stat.st_uid, stat.st_gid);
            return (
                Node { kind, gap: None, mode, was_moved: false, owner, hash: [0; 32] },
                is_ignored,
            );
        };
        let mut node =
            Node { kind, gap: Some(gap), mode: 0, was_moved: false, owner: (0, 0), hash: [0; 32] };
        if kind != Kind::Folder && matches!(gap, Gap::Ignored | Gap::Large) {
            // So that a change to it can at least be named.
            let facts = [stat.st_size as u64, stat.st_mtime as u64, stat.st_mtime_nsec as u64, 0];
            node.hash.copy_from_slice(facts.map(u64::to_le_bytes).as_flattened());
        }
        (node, is_ignored)
    }

    fn relative<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(self.root).unwrap_or(path)
    }
}

impl Checkout {
    fn new(path: &Path) -> Arc<Self> {
        Arc::new(Self { path: path.into(), tracked: OnceLock::new() })
    }

    /// Whether git tracks anything at or below this absolute path.
    fn tracks(&self, path: &Path) -> bool {
        let tracked = self.tracked.get_or_init(|| {
            let paths = harness_checkout::tracked(&self.path).into_iter();
            let mut paths: Vec<_> = paths.map(PathBuf::into_os_string).collect();
            paths.sort();
            paths
        });
        let Ok(inside) = path.strip_prefix(&self.path) else { return false };
        // In byte order, other names can come between a folder's and those below it.
        [inside.to_owned(), inside.join("")].iter().any(|start| {
            let next = tracked.get(tracked.partition_point(|it| it < start.as_os_str()));
            next.is_some_and(|it| Path::new(it).starts_with(inside))
        })
    }
}
