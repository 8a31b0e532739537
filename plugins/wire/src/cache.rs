//! Keeps wire forms by blob id, so that a step converts only what is new.
//!
//! There are two generations. What is used joins the young one; when that is full, it becomes
//! the old one, and whatever went unused for a whole generation is dropped.

use foldhash::HashMap;
use harness_sdk::BlobId;
use harness_sdk::prelude::*;
use parking_lot::{Mutex, MutexGuard};

use crate::Piece;

/// A generation holds this many of its largest request, within the bounds below. So a server of short sessions
/// keeps little of those that have ended.
const REQUESTS: usize = 16;
const MIN_GENERATION_BYTES: usize = 1 << 20;
const GENERATION_BYTES: usize = 32 << 20;
/// About what an entry takes besides its JSON.
const ENTRY_BYTES: usize = 200;

/// What a blob holds, and for a message, what is left out of it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    System,
    Tools,
    Message { stale: bool, shed: usize },
}

/// The blob, what it holds, and a fingerprint of all else that its form depends on.
type Key = (BlobId, Kind, u64);

#[derive(Default)]
pub(crate) struct Cache(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    young: HashMap<Key, Arc<Piece>>,
    young_bytes: usize,
    largest_request: usize,
    old: HashMap<Key, Arc<Piece>>,
}

/// One request's use of the cache, and how many bytes it has taken.
pub(crate) struct Visit<'a>(MutexGuard<'a, Generations>, usize);

impl Cache {
    pub fn visit(&self) -> Visit<'_> {
        let mut kept = self.0.lock();
        // Only between requests, so that a history longer than a generation is still kept whole.
        if kept.young_bytes
            > (kept.largest_request * REQUESTS).clamp(MIN_GENERATION_BYTES, GENERATION_BYTES)
        {
            *kept = Generations { old: std::mem::take(&mut kept.young), ..Default::default() };
        }
        Visit(kept, 0)
    }
}

impl Visit<'_> {
    pub fn piece(&mut self, key: Key, make: impl FnOnce() -> Result<Piece>) -> Result<Arc<Piece>> {
        let piece = self.find(key, make)?;
        self.1 += piece.size() + ENTRY_BYTES;
        self.0.largest_request = self.0.largest_request.max(self.1);
        Ok(piece)
    }

    fn find(&mut self, key: Key, make: impl FnOnce() -> Result<Piece>) -> Result<Arc<Piece>> {
        let kept = &mut self.0;
        if let Some(piece) = kept.young.get(&key) {
            return Ok(piece.clone());
        }
        let piece = match kept.old.remove(&key) {
            Some(piece) => piece,
            // Other sessions need not wait for this.
            None => Arc::new(MutexGuard::unlocked(kept, make)?),
        };
        kept.young_bytes += piece.size() + ENTRY_BYTES;
        kept.young.insert(key, piece.clone());
        Ok(piece)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_in_use_is_converted_once_and_the_rest_is_dropped() {
        let cache = Cache::default();
        let piece = |blob: &Blob| {
            cache.visit().piece((blob.id(), Kind::System, 0), || Ok(Piece::default())).unwrap()
        };
        let (used, idle) = (Blob::new("used"), Blob::new("idle"));
        let (first, forgotten) = (piece(&used), Arc::downgrade(&piece(&idle)));
        for _ in 0..2 {
            assert!(forgotten.upgrade().is_some());
            cache.0.lock().young_bytes += GENERATION_BYTES;
            assert!(Arc::ptr_eq(&piece(&used), &first));
        }
        assert!(forgotten.upgrade().is_none());
    }
}
