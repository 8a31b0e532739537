//! One file of objects, which only grows.
//!
//! It is a row of batches. Each has a header (the length of its objects, that of its index, and the
//! index's checksum), the objects, and the index (each one's hash and length). The header is
//! written last, so a batch that a crash cut short does not count. Numbers are little-endian.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::tree::{Hash, take};

const HEADER_BYTES: u64 = 24;
const ENTRY_BYTES: usize = 40;

/// Where each object begins, and its length.
type Index = HashMap<Hash, (u64, u64)>;

pub struct Pack {
    file: File,
    index: Index,
    /// Where the last whole batch ends.
    pub length: u64,
    batch: Mutex<Batch>,
}

#[derive(Default)]
struct Batch {
    index: Index,
    encoded_index: Vec<u8>,
    length: u64,
}

impl Pack {
    /// Opens it, or makes it.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        let file = options.read(true).write(true).create(true).mode(0o600).open(path)?;
        let size = file.metadata()?.len();
        let mut pack = Self { file, index: Index::new(), length: 0, batch: Mutex::default() };
        while let Some(end) = pack.load_batch(size)? {
            pack.length = end;
        }
        Ok(pack)
    }

    /// Where the next batch ends, if there is a whole one.
    fn load_batch(&mut self, size: u64) -> io::Result<Option<u64>> {
        let mut at = self.length + HEADER_BYTES;
        if at > size {
            return Ok(None);
        }
        let header = self.bytes(self.length, HEADER_BYTES)?;
        let mut header = &header[..];
        let [objects, length, checksum] =
            [(); 3].map(|()| take(&mut header).map_or(0, u64::from_le_bytes));
        let end = at.saturating_add(objects).saturating_add(length);
        if end > size {
            return Ok(None);
        }
        let index = self.bytes(at + objects, length)?;
        if xxh3_64(&index) != checksum {
            return Ok(None);
        }
        self.index.reserve(index.len() / ENTRY_BYTES);
        let mut rest = &index[..];
        while let Some((hash, length)) = take(&mut rest).zip(take(&mut rest)) {
            let length = u64::from_le_bytes(length).min(end - at);
            self.index.insert(hash, (at, length));
            at += length;
        }
        Ok(Some(end))
    }

    pub fn has(&self, hash: &Hash) -> bool {
        self.index.contains_key(hash)
    }

    /// The bytes that are filed under `hash`, unchecked.
    pub fn read(&self, hash: &Hash) -> Option<io::Result<Vec<u8>>> {
        self.index.get(hash).map(|(at, length)| self.bytes(*at, *length))
    }

    /// Adds an object to the open batch, unless it is there already.
    pub fn add(&self, bytes: &[u8]) -> io::Result<Hash> {
        let hash = super::tree::hash(bytes);
        if self.has(&hash) {
            return Ok(hash);
        }
        let batch = &mut *self.batch.lock();
        if batch.index.is_empty() {
            self.file.set_len(self.length)?;
        }
        if !batch.index.contains_key(&hash) {
            let (at, length) = (self.length + HEADER_BYTES + batch.length, bytes.len() as u64);
            self.file.write_all_at(bytes, at)?;
            batch.index.insert(hash, (at, length));
            batch.encoded_index.extend(hash.into_iter().chain(length.to_le_bytes()));
            batch.length += length;
        }
        Ok(hash)
    }

    /// Puts the open batch on disk. In any case the pack counts as just used, which is what the
    /// collector goes by.
    pub fn commit(&mut self) -> io::Result<()> {
        let Batch { index, encoded_index, length, .. } = &*self.batch.get_mut();
        if index.is_empty() {
            return self.file.set_modified(SystemTime::now());
        }
        let at = self.length + HEADER_BYTES + length;
        self.file.write_all_at(encoded_index, at)?;
        self.file.sync_data()?;
        let header = [*length, encoded_index.len() as u64, xxh3_64(encoded_index)];
        self.file.write_all_at(header.map(u64::to_le_bytes).as_flattened(), self.length)?;
        self.file.sync_data()?;
        self.length = at + encoded_index.len() as u64;
        self.index.extend(std::mem::take(self.batch.get_mut()).index);
        Ok(())
    }

    fn bytes(&self, at: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, at).map(|()| bytes)
    }
}

/// A batch that failed, perhaps on a full disk, gives its space back.
impl Drop for Pack {
    fn drop(&mut self) {
        if !self.batch.get_mut().encoded_index.is_empty() {
            let _ = self.file.set_len(self.length);
        }
    }
}
