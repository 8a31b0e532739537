//! A parallel walk by handle, in path order.
//!
//! The `ignore` crate's walker opens by path, so a swapped link could lead it outside, and it
//! waits for ever on a `.gitignore` that is a FIFO. Path order also lets a search stop as soon as
//! its reply is full, and still give the same reply every time.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::num::NonZero;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::{io, thread};

use harness_sdk::prelude::*;
use parking_lot::{Condvar, Mutex};
use rustix::fs::{FileType, Mode, OFlags};

use super::ignores::Ignores;
use super::results::Results;
use crate::bars::Hidden;
use crate::entries::names;
use crate::errors::{OnPath, reason};
use crate::place::{Place, QUIETLY, folder_in, regular};

const MAX_THREADS: usize = 12;
/// Each level may keep a handle open.
const MAX_DEPTH: usize = 200;

/// Says which entries to visit.
pub type Wanted<'a> = &'a (dyn Fn(&Path, FileType) -> bool + Sync);

/// An entry that waits its turn.
pub struct Item {
    path: OsString,
    is_folder: bool,
    parent: Arc<Folder>,
}

struct Folder {
    handle: OwnedFd,
    ignores: Arc<Ignores>,
    depth: usize,
}

/// Visits the `wanted` files and links below `start` that are not hidden.
/// Each thread gets its own visitor from `visitor`.
pub fn walk<T: Send, V: FnMut(&Item) -> io::Result<Vec<T>>>(
    cx: &Context,
    start: &Place,
    results: &Results<T>,
    wanted: Wanted<'_>,
    visitor: &(impl Fn() -> V + Sync),
) -> Result<()> {
    let scope = cx.scope();
    let hidden = Hidden::of(&scope)?;
    let hides = hidden.below(&start.real);
    let wanted: Wanted<'_> = &|path, kind| {
        (kind == FileType::Directory || wanted(path, kind))
            && !hides(path, kind == FileType::Symlink)
    };
    let handle = start.parent().and_then(|at| folder_in(at, &start.name));
    let first = handle.and_then(|it| expand(it, &start.real, &Ignores::above(start), 0, wanted));
    let queue = Queue::new(first.on("search", &start.shown())?);
    let work = || {
        let mut visit = visitor();
        while let Some((item, mut turn)) = queue.take() {
            if cx.is_cancelled() || results.is_settled_before(&item.path) {
                continue;
            }
            let outcome = if item.is_folder {
                item.children(wanted).map(|children| turn.found = children)
            } else {
                visit(&item).map(|found| results.add(&item.path, found))
            };
            match outcome {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    results.skip(&item.path, reason(&error));
                }
                _ => {}
            }
        }
    };
    thread::scope(|threads| {
        for _ in 1..thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS) {
            // With fewer threads it only takes longer.
            let _ = thread::Builder::new().name("fs-search".into()).spawn_scoped(threads, work);
        }
        work();
    });
    if cx.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
}

fn expand(
    handle: OwnedFd,
    path: &Path,
    outer: &Arc<Ignores>,
    depth: usize,
    wanted: Wanted<'_>,
) -> io::Result<Vec<Item>> {
    let names = names(&handle)?;
    let ignores = outer.enter(path, |name| names.iter().any(|(entry, _)| entry == name));
    let parent = Arc::new(Folder { handle, ignores, depth });
    let items = names.iter().filter(|(name, _)| name != ".git").filter_map(|(name, file_type)| {
        let (path, is_folder) = (path.join(name), *file_type == FileType::Directory);
        let is_plain = matches!(file_type, FileType::RegularFile | FileType::Symlink);
        let is_wanted = (is_folder || is_plain) && wanted(&path, *file_type);
        (is_wanted && !parent.ignores.hides(&path, is_folder)).then(|| Item {
            path: path.into(),
            is_folder,
            parent: parent.clone(),
        })
    });
    Ok(items.collect())
}

impl Item {
    /// Opens it, if it is still a regular file.
    pub fn open(&self) -> io::Result<File> {
        let flags = QUIETLY | OFlags::NOFOLLOW;
        Ok(regular(rustix::fs::openat(&self.parent.handle, self.name(), flags, Mode::empty())?)?.0)
    }

    fn name(&self) -> &OsStr {
        Path::new(&self.path).file_name().unwrap_or_default()
    }

    fn children(&self, wanted: Wanted<'_>) -> io::Result<Vec<Self>> {
        let Folder { handle, ignores, depth } = &*self.parent;
        if *depth == MAX_DEPTH {
            return Err(io::Error::other(format!("it is over {MAX_DEPTH} folders deep")));
        }
        expand(folder_in(handle, self.name())?, self.path.as_ref(), ignores, depth + 1, wanted)
    }
}

/// The first path is the greatest, since that is what a heap gives out.
impl Ord for Item {
    fn cmp(&self, other: &Self) -> Ordering {
        other.path.cmp(&self.path)
    }
}

impl PartialOrd for Item {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}

impl Eq for Item {}

struct Queue {
    state: Mutex<Pending>,
    changed: Condvar,
}

struct Pending {
    items: BinaryHeap<Item>,
    /// How many items are being worked on, and so may yet add more.
    taken: usize,
}

/// Hands in what an item led to when it is dropped, so that a panic leaves no thread waiting.
struct Turn<'a> {
    queue: &'a Queue,
    found: Vec<Item>,
}

impl Queue {
    fn new(items: Vec<Item>) -> Self {
        Self {
            state: Mutex::new(Pending { items: items.into(), taken: 0 }),
            changed: Condvar::new(),
        }
    }

    /// The first item, or `None` once the walk is over.
    fn take(&self) -> Option<(Item, Turn<'_>)> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.items.is_empty() && state.taken > 0);
        let item = state.items.pop()?;
        state.taken += 1;
        Some((item, Turn { queue: self, found: Vec::new() }))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        state.items.extend(self.found.drain(..));
        state.taken -= 1;
        self.queue.changed.notify_all();
    }
}
