//! Typed async sequences that can be sent to another plugin.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{self, Poll};

use futures::StreamExt;
use harness_abi as abi;
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::codec::{attach, decode, detach, encode};
use crate::{Context, Error, Payload, Result};

/// A sequence of `Result<T>`, made by [`Context::stream`].
///
/// Nothing is produced until the reader asks, and dropping the stream drops its source. It has
/// one reader, so it can be sent only once.
pub struct Stream<T> {
    /// Locked only so that `serialize`, which gets `&self`, can take it.
    raw: Mutex<Option<abi::Stream>>,
    item: PhantomData<fn() -> T>,
}

impl Context {
    /// Wraps `source`.
    pub fn stream<T: Payload>(
        &self,
        source: impl futures::Stream<Item = Result<T>> + Send + 'static,
    ) -> Stream<T> {
        Stream::from_raw(self.plugin.guard.stream(source.map(|item| encode(&item?)).boxed()))
    }
}

impl<T> Stream<T> {
    fn from_raw(raw: abi::Stream) -> Self {
        Self { raw: Mutex::new(Some(raw)), item: PhantomData }
    }
}

impl<T: Payload> futures::Stream for Stream<T> {
    type Item = Result<T>;

    fn poll_next(self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Option<Result<T>>> {
        let Some(raw) = self.get_mut().raw.get_mut() else { return Poll::Ready(None) };
        raw.poll_next_unpin(task).map(|item| item.map(|item| decode(Error::from_reply(item)?)))
    }
}

/// A stream equals only itself.
impl<T> PartialEq for Stream<T> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl<T> fmt::Debug for Stream<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Stream")
    }
}

impl<T> Serialize for Stream<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Some(raw) = self.raw.lock().take() else {
            return Err(serde::ser::Error::custom("this stream was already sent"));
        };
        let index = attach::<_, S::Error>(|attachments| {
            attachments.streams.push(Some(raw));
            attachments.streams.len() - 1
        })?;
        index.serialize(serializer)
    }
}

impl<'de, T> Deserialize<'de> for Stream<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let index = usize::deserialize(deserializer)?;
        detach(|attachments| attachments.streams.get_mut(index)?.take().map(Self::from_raw))
    }
}
