//! Bytes that pass between plugins without being copied or parsed.

use std::fmt;
use std::ops::{Deref, DerefMut};

use harness_abi as abi;
pub use harness_abi::BlobId;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Result;
use crate::codec::{attach, detach, misfit};

/// Immutable, reference-counted bytes. Key a cache by [`Blob::id`] to work on them only once.
#[derive(Clone)]
pub struct Blob(abi::Blob);

impl Blob {
    /// Takes over `bytes` without copying them.
    pub fn new(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self(abi::Blob::new(bytes))
    }

    /// `value`, written as JSON.
    pub fn from_json<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        serde_json::to_vec(value).map(Self::new).map_err(misfit)
    }

    /// Reads the contents as JSON.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        // As text, so that a library has the code of one parser and not of two.
        let text = std::str::from_utf8(self).map_err(serde::de::Error::custom).map_err(misfit)?;
        serde_json::from_str(text).map_err(misfit)
    }

    /// The id that this blob shares with its clones, and with no other while the process lives.
    pub fn id(&self) -> BlobId {
        self.0.id()
    }
}

impl Deref for Blob {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl AsRef<[u8]> for Blob {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self::new(bytes)
    }
}

impl From<String> for Blob {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id() || **self == **other
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Blob({} bytes)", self.len())
    }
}

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let index = attach::<_, S::Error>(|attachments| {
            attachments.blobs.push(self.0.clone());
            attachments.blobs.len() - 1
        })?;
        index.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let index = usize::deserialize(deserializer)?;
        detach(|attachments| attachments.blobs.get(index).cloned().map(Self))
    }
}

/// A list of blobs that the head names as `[first, count]`, so that its length costs no JSON.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Blobs(pub Vec<Blob>);

impl Deref for Blobs {
    type Target = Vec<Blob>;

    fn deref(&self) -> &Vec<Blob> {
        &self.0
    }
}

impl DerefMut for Blobs {
    fn deref_mut(&mut self) -> &mut Vec<Blob> {
        &mut self.0
    }
}

impl From<Vec<Blob>> for Blobs {
    fn from(blobs: Vec<Blob>) -> Self {
        Self(blobs)
    }
}

impl Serialize for Blobs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let first = attach::<_, S::Error>(|attachments| {
            let first = attachments.blobs.len();
            attachments.blobs.extend(self.iter().map(|blob| blob.0.clone()));
            first
        })?;
        (first, self.len()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Blobs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (first, count) = <(usize, usize)>::deserialize(deserializer)?;
        detach(|attachments| {
            let blobs = attachments.blobs.get(first..first.checked_add(count)?)?;
            Some(Self(blobs.iter().cloned().map(Blob).collect()))
        })
    }
}
