//! One workspace's snapshots: `checkpoints/FORMAT/KEY/NUMBER.pack` in the data folder.
//!
//! A pack holds every object of each snapshot in it, and has the time of the last one. So removing
//! the oldest files, as the collector does, never breaks a newer snapshot.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use harness_checkout::paths::{entries, subfolders};
use harness_sdk::prelude::*;
use parking_lot::Mutex;

use super::pack::Pack;
use super::tree::{self, Hash, Node, Tree};
use crate::errors::reason;

const FORMAT: &str = "1";
/// A new pack begins once the last holds twice the workspace and this much more.
const SLACK_BYTES: u64 = 128 << 20;
/// These two bound the store where no collector runs, as on another machine.
const MOST_PACKS: usize = 4;
const LONGEST_UNUSED: Duration = Duration::from_secs(90 * 24 * 60 * 60);
const LOCK_POLL: Duration = Duration::from_millis(10);

/// While it is open, no other thread or process has it.
pub struct Store {
    pub folder: PathBuf,
    /// The one that snapshots go into.
    pub pack: Pack,
    number: u64,
    /// Newest first, each opened when it is needed.
    older: Vec<(u64, OnceLock<Option<Pack>>)>,
    trees: Mutex<HashMap<Hash, Arc<Tree>>>,
    /// Last, so that it outlasts the packs.
    _lock: Lock,
}

struct Lock(File);

impl Store {
    pub fn open(cx: &Context, workspace: &Path) -> Result<Self> {
        let key = tree::id(tree::hash(workspace.as_os_str().as_bytes()));
        let folder = cx.folders().data.join("checkpoints").join(FORMAT).join(&key[..32]);
        let trouble = |error| unusable(&folder, &error);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(trouble)?;
        let lock = Lock(File::open(&folder).map_err(trouble)?);
        loop {
            match lock.0.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(trouble(error)),
                Err(_) if cx.is_cancelled() => return Err(Error::cancelled()),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_POLL),
            }
        }
        let mut numbers: Vec<u64> = entries(&folder)
            .filter_map(|it| it.file_name().to_str()?.strip_suffix(".pack")?.parse::<u32>().ok())
            .map(u64::from)
            .collect();
        numbers.sort_unstable();
        let last = numbers.pop();
        let number = last.unwrap_or(1);
        let pack = Pack::open(&pack_path(&folder, number)).map_err(trouble)?;
        if last.is_none() {
            lock.0.sync_all().map_err(trouble)?;
            expire_others(&folder);
        }
        let older = numbers.into_iter().rev().map(|number| (number, OnceLock::new())).collect();
        Ok(Self { folder, pack, number, older, trees: Mutex::default(), _lock: lock })
    }

    /// Begins a new pack if this one is mostly history, given the size of the workspace.
    pub fn make_room(&mut self, bytes: u64) -> io::Result<()> {
        if self.pack.length <= bytes.saturating_mul(2).saturating_add(SLACK_BYTES) {
            return Ok(());
        }
        let next = self.next_pack()?;
        let full = std::mem::replace(&mut self.pack, next);
        self.older.insert(0, (self.number, Some(full).into()));
        self.number += 1;
        for (number, _) in self.older.drain(self.older.len().min(MOST_PACKS - 1)..) {
            let _ = fs::remove_file(pack_path(&self.folder, number));
        }
        Ok(())
    }

    fn next_pack(&self) -> io::Result<Pack> {
        let pack = Pack::open(&pack_path(&self.folder, self.number + 1))?;
        File::open(&self.folder)?.sync_all().map(|()| pack)
    }

    /// An object, checked against its hash.
    pub fn read(&self, hash: &Hash) -> Result<Vec<u8>> {
        let sound = |read: io::Result<Vec<u8>>| read.ok().filter(|it| tree::hash(it) == *hash);
        match self.pack.read(hash).map(sound) {
            Some(Some(bytes)) => return Ok(bytes),
            // Later snapshots must not lean on a damaged pack.
            Some(None) => drop(self.next_pack()),
            None => {}
        }
        let mut older = self.older.iter().filter_map(|(number, pack)| {
            pack.get_or_init(|| Pack::open(&pack_path(&self.folder, *number)).ok()).as_ref()
        });
        older.find_map(|pack| sound(pack.read(hash)?)).ok_or_else(|| self.lost())
    }

    pub fn tree(&self, hash: &Hash) -> Result<Arc<Tree>> {
        if let Some(tree) = self.trees.lock().get(hash) {
            return Ok(tree.clone());
        }
        let tree = Arc::new(Tree::parse(&self.read(hash)?).ok_or_else(|| self.lost())?);
        self.trees.lock().insert(*hash, tree.clone());
        Ok(tree)
    }

    /// What a snapshot has at `path`, or the gap above it.
    pub fn node_at(&self, snapshot: &Hash, path: &Path) -> Result<Option<Node>> {
        let (mut names, mut folder) = (path.iter().peekable(), *snapshot);
        while let Some(name) = names.next() {
            match self.tree(&folder)?.get(name) {
                Some(node) if names.peek().is_none() => return Ok(Some(node)),
                Some(node) if node.is_tree() => folder = node.hash,
                other => return Ok(other.filter(|node| node.gap.is_some())),
            }
        }
        Ok(None)
    }

    fn lost(&self) -> Error {
        Error::new(code::NOT_FOUND, "a checkpoint is damaged, or was removed to save space")
            .at(self.folder.display())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A child that is between fork and exec would hold the lock past the close.
        let _ = self.0.unlock();
    }
}

pub fn unusable(folder: &Path, error: &io::Error) -> Error {
    Error::failed(format!("cannot keep checkpoints: {}", reason(error)))
        .at(folder.display())
        .remedy("free some space, or mend that folder's permissions")
}

fn pack_path(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{number}.pack"))
}

fn expire_others(own: &Path) {
    let others = own.parent().into_iter().flat_map(subfolders);
    for file in others.flat_map(|folder| entries(&folder)) {
        let age = file.metadata().and_then(|it| it.modified()).map(|time| time.elapsed());
        if matches!(age, Ok(Ok(age)) if age > LONGEST_UNUSED) {
            let _ = fs::remove_file(file.path());
        }
    }
}
