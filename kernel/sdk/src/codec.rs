//! Typed values to and from envelopes.
//!
//! A [`Blob`](crate::Blob), [`Stream`](crate::Stream) or [`Handler`](crate::Handler) anywhere in a
//! value becomes an attachment, and its index stands in the JSON. Serde has no place for such
//! side data, so the attachments wait in a thread-local while it runs.

use std::cell::RefCell;

use harness_abi::{self as abi, Envelope};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result, code};

/// Anything that can travel in an envelope.
pub trait Payload: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Payload for T {}

/// Writes `value`. Its streams move into the envelope.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Envelope> {
    let (head, attachments) = Attachments::default().lend(|| serde_json::to_string(value));
    Ok(attachments.seal(head.map_err(misfit)?))
}

/// Reads a value. Fields that `T` does not have are ignored.
pub fn decode<T: DeserializeOwned>(envelope: Envelope) -> Result<T> {
    let (head, attachments) = Attachments::open(envelope);
    attachments.lend(|| serde_json::from_str(&head)).0.map_err(misfit)
}

pub(crate) fn misfit(error: serde_json::Error) -> Error {
    Error::new(code::INVALID, format!("a message does not fit its contract: {error}"))
}

#[derive(Default)]
pub(crate) struct Attachments {
    pub blobs: Vec<abi::Blob>,
    /// `None` once a value has taken it.
    pub streams: Vec<Option<abi::Stream>>,
    pub handlers: Vec<abi::Handler>,
}

thread_local! {
    static LENT: RefCell<Option<Attachments>> = const { RefCell::new(None) };
}

impl Attachments {
    pub fn open(envelope: Envelope) -> (abi::abi_stable::std_types::RString, Self) {
        let attachments = Self {
            blobs: envelope.blobs.into_vec(),
            streams: envelope.streams.into_iter().map(Some).collect(),
            handlers: envelope.handlers.into_vec(),
        };
        (envelope.head, attachments)
    }

    pub fn seal(self, head: String) -> Envelope {
        let ended = || abi::Stream::new(futures::stream::empty());
        Envelope {
            head: head.into(),
            blobs: self.blobs.into(),
            streams: self.streams.into_iter().map(|slot| slot.unwrap_or_else(ended)).collect(),
            handlers: self.handlers.into(),
        }
    }

    /// Makes these the current attachments for the length of `work`.
    pub fn lend<T>(self, work: impl FnOnce() -> T) -> (T, Self) {
        struct Restore(Option<Attachments>);
        impl Drop for Restore {
            fn drop(&mut self) {
                drop(LENT.replace(self.0.take()));
            }
        }
        let _outer = Restore(LENT.replace(Some(self)));
        let value = work();
        (value, LENT.take().unwrap_or_default())
    }
}

/// Adds to the envelope that is being written, and returns how the head names the addition.
pub(crate) fn attach<T, E: serde::ser::Error>(
    add: impl FnOnce(&mut Attachments) -> T,
) -> Result<T, E> {
    LENT.with_borrow_mut(|lent| lent.as_mut().map(add))
        .ok_or_else(|| E::custom("blobs, streams and handlers can be written only to an envelope"))
}

/// Finds something in the envelope that is being read.
pub(crate) fn detach<T, E: serde::de::Error>(
    find: impl FnOnce(&mut Attachments) -> Option<T>,
) -> Result<T, E> {
    LENT.with_borrow_mut(|lent| lent.as_mut().and_then(find))
        .ok_or_else(|| E::custom("the head names an attachment that the envelope lacks"))
}
