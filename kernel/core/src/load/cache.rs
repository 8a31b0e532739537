//! The manifests of lazy plugins, kept so that a boot need not load their libraries.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use harness_sdk::protocol::Manifest;

/// Changes whenever a file is replaced or written.
pub type Stamp = (u64, u64, u64, i64, i64);

pub fn stamp(path: &Path) -> io::Result<Stamp> {
    let file = fs::metadata(path)?;
    Ok((file.dev(), file.ino(), file.len(), file.mtime(), file.mtime_nsec()))
}

/// One library's entry. Any trouble with it is a miss, since the library can always be read.
pub struct Entry {
    file: PathBuf,
    stamp: Stamp,
}

impl Entry {
    pub fn new(cache: &Path, library: &Path) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        library.hash(&mut hasher);
        let file = cache.join(format!("manifests/{:016x}.json", hasher.finish()));
        Some(Self { file, stamp: stamp(library).ok()? })
    }

    pub fn read(&self) -> Option<Manifest> {
        let (stamp, manifest): (Stamp, _) =
            serde_json::from_slice(&fs::read(&self.file).ok()?).ok()?;
        (stamp == self.stamp).then_some(manifest)
    }

    pub fn write(&self, manifest: &Manifest) {
        if let Err(error) = self.try_write(manifest) {
            tracing::debug!("cannot write {}: {error}", self.file.display());
        }
    }

    fn try_write(&self, manifest: &Manifest) -> io::Result<()> {
        let folder = self.file.parent().ok_or(io::ErrorKind::NotFound)?;
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec(&(self.stamp, manifest))?)?;
        draft.persist(&self.file)?;
        Ok(())
    }
}
