//! Immutable bytes that cross the boundary without a copy.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use abi_stable::StableAbi;

use crate::shared::Shared;

/// Names a blob and its clones. It is never given to other bytes while the process lives.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlobId {
    origin: u64,
    serial: u64,
}

impl BlobId {
    fn next() -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        // Each library has its own counter and is never unloaded, so the address tells them apart.
        let origin = std::ptr::from_ref(&SERIAL).addr() as u64;
        Self { origin, serial: SERIAL.fetch_add(1, Ordering::Relaxed) }
    }
}

/// Immutable, reference-counted bytes with a stable id.
#[repr(C)]
#[derive(StableAbi, Clone)]
pub struct Blob {
    id: BlobId,
    start: *const u8,
    length: usize,
    owner: Shared,
}

// SAFETY: the bytes are never written, and `owner` is `Send + Sync`.
unsafe impl Send for Blob {}
// SAFETY: as for `Send`.
unsafe impl Sync for Blob {}

impl Blob {
    /// Takes over `bytes` without copying them.
    pub fn new<T: AsRef<[u8]> + Send + Sync + 'static>(bytes: T) -> Self {
        let owner = Arc::new(bytes);
        let slice = T::as_ref(&owner);
        let (start, length) = (slice.as_ptr(), slice.len());
        Self { id: BlobId::next(), start, length, owner: Shared::new(owner) }
    }

    /// The id that this blob shares with its clones.
    pub fn id(&self) -> BlobId {
        self.id
    }

    /// The contents.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the slice was borrowed from `owner`, which lives as long as `self`, never
        // moves and is never borrowed mutably.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }
}
