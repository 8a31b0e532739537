//! Remembers each file's hash by its metadata, so that an unchanged one is not read again.
//!
//! The file is a checksum, then stamps with their hashes, in order. Losing it costs only time.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::Stat;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::tree::Hash;

/// A write within this long of the last could leave the times as they are.
const TICK: Duration = Duration::from_millis(100);
/// The same where times have no fraction of a second.
const COARSE_TICK: Duration = Duration::from_secs(3);
const FILE: &str = "stamps";
const RECORD_BYTES: usize = 48;

/// A digest of a file's path, inode, size and times.
pub type Stamp = u128;

/// `None` if the file had changed so shortly before `began` that another change might not show.
#[allow(clippy::unnecessary_cast, reason = "the fields' types differ among systems")]
pub fn stamp(path: &Path, stat: &Stat, began: SystemTime) -> Option<Stamp> {
    let times = [(stat.st_mtime, stat.st_mtime_nsec), (stat.st_ctime, stat.st_ctime_nsec)];
    let (seconds, nanoseconds) = times[0].max(times[1]);
    let changed = Duration::new(seconds.try_into().ok()?, nanoseconds as u32);
    let tick = if nanoseconds == 0 { COARSE_TICK } else { TICK };
    let facts = [
        stat.st_ino as u64,
        stat.st_size as u64,
        stat.st_mtime as u64,
        stat.st_mtime_nsec as u64,
        stat.st_ctime as u64,
        stat.st_ctime_nsec as u64,
    ];
    let (facts, seed) = (facts.map(u64::to_le_bytes), xxh3_64(path.as_os_str().as_bytes()));
    let is_settled = changed + tick < began.duration_since(UNIX_EPOCH).ok()?;
    is_settled.then(|| xxh3_128_with_seed(facts.as_flattened(), seed))
}

pub struct Stamps(Vec<(Stamp, Hash)>);

impl Stamps {
    pub fn load(folder: &Path) -> Self {
        let bytes = fs::read(folder.join(FILE)).unwrap_or_default();
        let sound =
            bytes.split_first_chunk().filter(|(sum, it)| xxh3_64(it).to_le_bytes() == **sum);
        let records = sound.map_or(&[][..], |(_, records)| records).as_chunks::<RECORD_BYTES>().0;
        let parsed = records.iter().filter_map(|record| {
            Some((Stamp::from_le_bytes(*record.first_chunk()?), *record.last_chunk()?))
        });
        Self(parsed.collect())
    }

    pub fn get(&self, stamp: Stamp) -> Option<Hash> {
        self.0.binary_search_by_key(&stamp, |(stamp, _)| *stamp).ok().map(|index| self.0[index].1)
    }

    pub fn save(folder: &Path, mut known: Vec<(Stamp, Hash)>) -> io::Result<()> {
        known.sort_unstable_by_key(|(stamp, _)| *stamp);
        let mut records = Vec::with_capacity(known.len() * RECORD_BYTES);
        for (stamp, hash) in &known {
            records.extend_from_slice(&stamp.to_le_bytes());
            records.extend_from_slice(hash);
        }
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(true).mode(0o600);
        let mut file = options.open(folder.join(FILE))?;
        file.write_all(&xxh3_64(&records).to_le_bytes())?;
        file.write_all(&records)
    }
}
