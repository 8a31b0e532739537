//! The one form of every request, reply and stream item.

use abi_stable::StableAbi;
use abi_stable::std_types::{RResult, RString, RVec};

use crate::{Blob, Handler, Stream};

/// A small JSON head, and the attachments that it names by index.
#[repr(C)]
#[derive(StableAbi)]
pub struct Envelope {
    /// One JSON value.
    pub head: RString,
    /// Bytes that are too large to copy, or worth recognising again.
    pub blobs: RVec<Blob>,
    /// Sequences that the receiver pulls from.
    pub streams: RVec<Stream>,
    /// Functions that the receiver may call.
    pub handlers: RVec<Handler>,
}

impl Envelope {
    /// An envelope with no attachments.
    pub fn new(head: impl Into<RString>) -> Self {
        Self { head: head.into(), blobs: RVec::new(), streams: RVec::new(), handlers: RVec::new() }
    }

    /// A copy that shares the blobs and handlers, or `None` if there is a stream, which can have
    /// only one reader.
    pub fn try_clone(&self) -> Option<Self> {
        self.streams.is_empty().then(|| Self {
            head: self.head.clone(),
            blobs: self.blobs.clone(),
            streams: RVec::new(),
            handlers: self.handlers.clone(),
        })
    }
}

/// Why a call failed.
#[repr(C)]
#[derive(StableAbi, Clone, Debug)]
pub struct Failure {
    /// A JSON object with `code` and `message`, and optionally `place`, `remedy`, `retryable` and
    /// `details`.
    pub json: RString,
}

/// What a handler answers, and what a stream yields.
pub type Reply = RResult<Envelope, Failure>;
