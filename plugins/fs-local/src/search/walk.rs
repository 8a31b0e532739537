//! A parallel walk by handle, in path order.
//!
//! The `ignore` crate's walker opens by path, so a swapped link could lead it outside, and it
//! waits for ever on a `.gitignore` that is a FIFO. Path order also lets a search stop as soon as
//! its reply is full, and still give the same reply every time.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use harness_sdk::prelude::*;
use rustix::fs::{FileType, Mode, OFlags};

use super::ignores::Ignores;
use super::results::Results;
use crate::bars::Hidden;
use crate::entries::names;
use crate::errors::{OnPath, reason};
use crate::place::{Place, QUIETLY, folder_in, regular};
use crate::queue::{Entry, MAX_DEPTH, Queue, on_each_core};

/// Says which entries to visit.
pub type Wanted<'a> = &'a (dyn Fn(&Path, FileType) -> bool + Sync);

pub type Item = Entry<Folder>;

pub struct Folder {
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
    on_each_core(|| {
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

    fn children(&self, wanted: Wanted<'_>) -> io::Result<Vec<Self>> {
        let Folder { handle, ignores, depth } = &*self.parent;
        if *depth == MAX_DEPTH {
            return Err(io::Error::other(format!("it is over {MAX_DEPTH} folders deep")));
        }
        expand(folder_in(handle, self.name())?, self.path.as_ref(), ignores, depth + 1, wanted)
    }
}
