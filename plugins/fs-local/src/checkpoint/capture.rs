//! Takes a snapshot: stores the files that are new, and then the folders, from the bottom up.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cap_std::fs::Dir;
use harness_sdk::prelude::*;
use harness_seams::fs::snapshots::{Capture, Excepted, Snapshot};
use parking_lot::Mutex;
use rustix::fs::OFlags;

use super::arrivals::Began;
use super::listing::{Entry, Listing, list};
use super::pack::Pack;
use super::stamps::Stamps;
use super::store::{Store, unusable};
use super::tree::{self, Gap, Hash, Kind, parse_id};
use super::{cut, report};
use crate::place::{Place, descend, file_in};
use crate::queue::on_each_core;

/// How many entries of a folder a thread takes at a time.
const SHARE: usize = 256;

pub struct Limits {
    pub file_bytes: u64,
    pub files: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Manner {
    /// The start of the stretch that the snapshot ends.
    pub began: Option<Began>,
    pub outlasts_cancel: bool,
}

impl Manner {
    pub fn gives_up(self, cx: &Context) -> bool {
        !self.outlasts_cancel && cx.is_cancelled()
    }
}

pub fn capture(
    cx: &Context,
    root: &Place,
    store: &mut Store,
    asked: &Capture,
    manner: Manner,
) -> Result<Snapshot> {
    let limits = Limits {
        file_bytes: asked.max_file_bytes.unwrap_or(16 << 20),
        files: asked.max_files.unwrap_or(200_000),
        bytes: asked.max_bytes.unwrap_or(1 << 30),
    };
    let earlier = asked.covering.iter().filter_map(|id| parse_id(id).ok());
    let earlier: Vec<Hash> = earlier.filter(|hash| store.tree(hash).is_ok()).collect();
    let is_kept = |path: &Path| {
        let mut nodes = earlier.iter().filter_map(|it| store.node_at(it, path).ok().flatten());
        nodes.any(|node| node.gap.is_none())
    };
    let listing = list(cx, root, &limits, &is_kept, manner)?;
    let stored = record(cx, root, store, listing, limits.file_bytes, manner);
    stored.map_err(|error| match manner.gives_up(cx) {
        true => Error::cancelled(),
        false => unusable(&store.folder, &error),
    })
}

fn record(
    cx: &Context,
    root: &Place,
    store: &mut Store,
    mut listing: Listing,
    file_bytes: u64,
    manner: Manner,
) -> io::Result<Snapshot> {
    store.make_room(listing.bytes)?;
    let files = Files {
        cx,
        manner,
        root: descend(root.parent()?, root.name.as_ref())?,
        pack: &store.pack,
        stamps: Stamps::load(&store.folder),
        file_bytes,
        has_learnt: false.into(),
    };
    files.store_all(&mut listing)?;
    let has_learnt = files.has_learnt.into_inner();
    let (hash, mut uncovered) = store_folders(&store.pack, &mut listing)?;
    store.pack.commit()?;
    if has_learnt {
        let entries = listing.folders.iter().flat_map(|(_, entries)| entries);
        let known = entries.filter_map(|entry| Some((entry.stamp?, entry.node.hash)));
        let _ = Stamps::save(&store.folder, known.collect());
    }
    // The shallowest tell the most.
    uncovered.sort_by_cached_key(|it| (Path::new(&it.path).iter().count(), it.path.clone()));
    let more = cut(&mut uncovered);
    Ok(Snapshot::new(tree::id(hash)).files(listing.count).uncovered(uncovered).more_uncovered(more))
}

struct Files<'a> {
    cx: &'a Context,
    manner: Manner,
    root: Dir,
    pack: &'a Pack,
    stamps: Stamps,
    file_bytes: u64,
    has_learnt: AtomicBool,
}

impl Files<'_> {
    fn store_all(&self, listing: &mut Listing) -> io::Result<()> {
        let shares = listing.folders.iter_mut().flat_map(|(path, entries)| {
            let path = path.as_path();
            entries.chunks_mut(SHARE).map(move |share| (path, share))
        });
        let (shares, failure) = (Mutex::new(shares), OnceLock::new());
        let next = || shares.lock().next().filter(|_| failure.get().is_none());
        on_each_core(|| {
            while let Some((path, entries)) = next() {
                if let Err(error) = self.store(path, entries) {
                    let _ = failure.set(error);
                }
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    fn store(&self, path: &Path, entries: &mut [Entry]) -> io::Result<()> {
        let folder = OnceLock::new();
        for Entry { name, node, stamp } in entries {
            if node.gap.is_some() || node.kind == Kind::Folder {
                continue;
            }
            let known = stamp.and_then(|stamp| self.stamps.get(stamp));
            if let Some(hash) = known.filter(|hash| self.pack.has(hash)) {
                node.hash = hash;
                continue;
            }
            if self.manner.gives_up(self.cx) {
                return Err(io::ErrorKind::Interrupted.into());
            }
            let folder = folder.get_or_init(|| descend(&self.root, path).ok()).as_ref();
            match folder.and_then(|it| contents(it, name, node.kind, self.file_bytes).ok()) {
                Some(bytes) => node.hash = self.pack.add(&bytes)?,
                None => (node.gap, *stamp) = (Some(Gap::Unreadable), None),
            }
            self.has_learnt.fetch_or(stamp.is_some(), Relaxed);
        }
        Ok(())
    }
}

/// A link's target, or the bytes of a file that has at most `limit`.
pub fn contents(folder: &Dir, name: &OsStr, kind: Kind, limit: u64) -> io::Result<Vec<u8>> {
    if kind == Kind::Link {
        return Ok(rustix::fs::readlinkat(folder, name, Vec::new())?.into_bytes());
    }
    let (file, stat) = file_in(folder, name, OFlags::RDONLY)?;
    let mut bytes = Vec::with_capacity(limit.min(stat.st_size as u64) as usize);
    match file.take(limit.saturating_add(1)).read_to_end(&mut bytes)? as u64 > limit {
        true => Err(io::ErrorKind::FileTooLarge.into()),
        false => Ok(bytes),
    }
}

/// The root's hash, and what is left out.
fn store_folders(pack: &Pack, listing: &mut Listing) -> io::Result<(Hash, Vec<Excepted>)> {
    // A folder's path is longer than its parent's.
    listing.folders.sort_unstable_by_key(|(path, _)| path.as_os_str().len());
    let mut stored: HashMap<&Path, Hash> = HashMap::new();
    let (mut uncovered, mut encoded, mut last) = (Vec::new(), Vec::new(), Hash::default());
    for (path, entries) in listing.folders.iter_mut().rev() {
        encoded.clear();
        for Entry { name, node, .. } in entries {
            let below = || -> PathBuf { path.join(&*name) };
            if node.is_tree() {
                match stored.get(below().as_path()) {
                    Some(hash) => node.hash = *hash,
                    None => node.gap = Some(Gap::Unreadable),
                }
            }
            if let Some(gap) = node.gap.filter(|gap| *gap != Gap::Hidden) {
                uncovered.push(Excepted::new(report::shown(&below(), Some(*node)), gap.reason()));
            }
            node.encode(name, &mut encoded);
        }
        last = pack.add(&encoded)?;
        stored.insert(path, last);
    }
    Ok((last, uncovered))
}
