//! Keeps wire forms by blob id, so that a step converts only what is new.
//!
//! There are two generations. What is used joins the young one; when that is full, it becomes
//! the old one, and whatever went unused for a whole generation is dropped.

use std::collections::HashMap;

use harness_sdk::BlobId;
use harness_sdk::prelude::*;
use parking_lot::{Mutex, MutexGuard};

use crate::wire::{Dialect, Kind, Piece};

const GENERATION_BYTES: usize = 32 << 20;
/// About what an entry takes besides its JSON.
const ENTRY_BYTES: usize = 200;

/// The blob, what it holds, and the dialect's fingerprint.
type Key = (BlobId, Kind, u64);

#[derive(Default)]
pub(crate) struct Cache(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    young: HashMap<Key, Arc<Piece>>,
    young_bytes: usize,
    old: HashMap<Key, Arc<Piece>>,
}

impl Cache {
    /// The wire form of each blob, in order.
    pub fn pieces<'a>(
        &self,
        dialect: &Dialect<'_>,
        blobs: impl Iterator<Item = (Kind, &'a Blob)>,
    ) -> Result<Vec<Arc<Piece>>> {
        let fingerprint = dialect.fingerprint();
        let mut kept = self.0.lock();
        // Only between requests, so that a history longer than a generation is still kept whole.
        if kept.young_bytes > GENERATION_BYTES {
            *kept = Generations { old: std::mem::take(&mut kept.young), ..Default::default() };
        }
        let pieces = blobs.map(|(kind, blob)| {
            let key = (blob.id(), kind, fingerprint);
            if let Some(piece) = kept.young.get(&key) {
                return Ok(piece.clone());
            }
            let piece = match kept.old.remove(&key) {
                Some(piece) => piece,
                // Other sessions need not wait for this.
                None => Arc::new(MutexGuard::unlocked(&mut kept, || dialect.convert(kind, blob))?),
            };
            kept.young_bytes += piece.json.len() + ENTRY_BYTES;
            kept.young.insert(key, piece.clone());
            Ok(piece)
        });
        pieces.collect()
    }
}

#[cfg(test)]
mod tests {
    use harness_seams::message::Origin;

    use super::*;
    use crate::options::Options;

    #[test]
    fn what_is_in_use_is_converted_once_and_the_rest_is_dropped() {
        let (cache, origin) = (Cache::default(), Origin::new("acme", "m"));
        let dialect = Dialect::new(&origin, &Options::default());
        let piece =
            |blob| cache.pieces(&dialect, [(Kind::System, blob)].into_iter()).unwrap().remove(0);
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
