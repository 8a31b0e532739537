//! Keeps the first results by path, in whatever order the threads find them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use harness_seams::fs::Found;
use parking_lot::Mutex;

const MAX_SKIPPED: usize = 10;

/// What a search has found so far. Each file gives any number of `T`.
pub struct Results<T> {
    limit: usize,
    kept: Mutex<Kept<T>>,
}

struct Kept<T> {
    /// No more files than it takes to exceed the limit.
    files: BTreeMap<OsString, Vec<T>>,
    count: usize,
    skipped: BTreeMap<OsString, String>,
}

impl<T> Results<T> {
    /// Keeps `limit` results.
    pub fn new(limit: usize) -> Self {
        let kept = Kept { files: BTreeMap::new(), count: 0, skipped: BTreeMap::new() };
        Self { limit, kept: Mutex::new(kept) }
    }

    /// Whether nothing at, below or after `path` can change the reply.
    pub fn is_settled_before(&self, path: &OsStr) -> bool {
        self.kept.lock().is_settled_before(path, self.limit)
    }

    /// Adds what one file gave.
    pub fn add(&self, path: &OsStr, found: Vec<T>) {
        if found.is_empty() {
            return;
        }
        let Kept { files, count, .. } = &mut *self.kept.lock();
        *count += found.len();
        files.insert(path.into(), found);
        while let Some(last) = files.last_entry()
            && *count - last.get().len() > self.limit
        {
            *count -= last.remove().len();
        }
    }

    /// Notes a path that could not be searched.
    pub fn skip(&self, path: &OsStr, reason: String) {
        let skipped = &mut self.kept.lock().skipped;
        skipped.insert(path.into(), reason);
        if skipped.len() > MAX_SKIPPED {
            skipped.pop_last();
        }
    }

    /// The reply, with one `item` for each file.
    pub fn finish<I>(
        self,
        show: impl Fn(&Path) -> String,
        item: impl Fn(String, Vec<T>) -> I,
    ) -> Found<I> {
        let kept = self.kept.into_inner();
        // Whether a later path was tried at all depends on timing.
        let skipped =
            kept.skipped.iter().filter(|(path, _)| !kept.is_settled_before(path, self.limit));
        let skipped =
            skipped.map(|(path, why)| format!("{}: {why}", show(path.as_ref()))).collect();
        let mut room = self.limit;
        let items = kept.files.into_iter().map_while(|(path, mut found)| {
            found.truncate(room);
            room -= found.len();
            (!found.is_empty()).then(|| item(show(path.as_ref()), found))
        });
        Found::new(items.collect(), kept.count > self.limit, skipped)
    }
}

impl<T> Kept<T> {
    fn is_settled_before(&self, path: &OsStr, limit: usize) -> bool {
        self.count > limit
            && self.files.keys().next_back().is_some_and(|last| last.as_os_str() < path)
    }
}
