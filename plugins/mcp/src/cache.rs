//! What each server last offered, and how it last failed, kept from run to run.

use std::io::{self, Write as _};
use std::os::unix::fs::DirBuilderExt as _;
use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use jiff::{SignedDuration, Timestamp};
use sha2::{Digest as _, Sha256};

use crate::listing::Listing;

const FORMAT: u32 = 1;
/// How long a death is worth mentioning, once the server runs again.
const MEMORY: SignedDuration = SignedDuration::from_hours(7 * 24);

/// One server's file.
#[derive(Clone)]
pub struct Entry(PathBuf);

#[derive(Default, Serialize, Deserialize)]
pub struct Known {
    format: u32,
    pub listing: Option<Arc<Listing>>,
    pub failure: Option<Failure>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    pub error: Error,
    /// In seconds since 1970.
    time: i64,
    /// It happened after a good start, so another good start does not show that it is mended.
    pub was_running: bool,
}

impl Failure {
    pub fn now(error: Error, was_running: bool) -> Self {
        Self { error, time: Timestamp::now().as_second(), was_running }
    }

    pub fn time(&self) -> Timestamp {
        Timestamp::from_second(self.time).unwrap_or_default()
    }
}

impl Entry {
    /// Only a hash of `definition` is stored.
    pub fn new(cx: &Context, definition: &Value) -> Self {
        let hash = Sha256::digest(definition.to_string());
        let name = String::from_iter(hash[..16].iter().map(|byte| format!("{byte:02x}")));
        Self(cx.folders().cache.join("mcp").join(name + ".json"))
    }

    /// A file that is missing, damaged or of another format knows nothing.
    pub fn read(&self) -> Known {
        let known =
            std::fs::read_to_string(&self.0).ok().and_then(|it| serde_json::from_str(&it).ok());
        let mut known = known.filter(|it: &Known| it.format == FORMAT).unwrap_or_default();
        let now = Timestamp::now();
        known.failure.take_if(|it| it.was_running && now.duration_since(it.time()) > MEMORY);
        known
    }

    /// Without the file the next run is only slower, so a failure is no error.
    pub async fn write(
        &self,
        cx: &Context,
        listing: Option<Arc<Listing>>,
        failure: Option<Failure>,
    ) {
        let (path, known) = (self.0.clone(), Known { format: FORMAT, listing, failure });
        let written = cx.blocking(move || Ok(replace(&path, &serde_json::to_vec(&known)?)?));
        if let Err(error) = written.await {
            tracing::debug!("{} was not written: {error}", self.0.display());
        }
    }
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    // It is made for the owner only.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
