//! What was submitted before, in a file that several processes share.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::OFlags;
use serde_json::{Value, json};

const FORMAT: u64 = 1;
/// In bytes.
const LARGEST_ENTRY: usize = 16 << 10;
/// Only this many bytes at the file's end are read, and a file of twice as many is cut to them.
const KEPT: u64 = 512 << 10;
const OWNER_ONLY: u32 = 0o600;
const LOCK_TRIES: usize = 50;
const BETWEEN_TRIES: Duration = Duration::from_millis(1);

/// The texts that were submitted. A file that can't be read or written is done without.
#[derive(Default)]
pub struct History {
    file: Option<PathBuf>,
    is_loaded: bool,
    /// The oldest first.
    entries: Vec<String>,
}

impl History {
    /// The history in `file`, which is not touched until it is needed.
    pub fn open(file: PathBuf) -> Self {
        Self { file: Some(file), ..Self::default() }
    }

    /// A history that ends with the process.
    pub fn in_memory() -> Self {
        Self::default()
    }

    pub(crate) fn add(&mut self, text: &str) {
        let is_wanted =
            text.len() <= LARGEST_ENTRY && !text.starts_with(' ') && !text.trim().is_empty();
        if !is_wanted || self.entries.last().is_some_and(|last| last == text) {
            return;
        }
        self.entries.push(text.into());
        if let Some(file) = &self.file {
            let _ = append(file, &format!("{}\n", json!({ "v": FORMAT, "text": text })));
        }
    }

    /// The entry `depth` back, where 1 is the newest. This process's own come first.
    pub(crate) fn get(&mut self, depth: usize) -> Option<&str> {
        if !self.is_loaded && depth > self.entries.len() {
            self.is_loaded = true;
            let mut earlier = self.file.as_deref().and_then(|file| load(file).ok())?;
            let own: HashSet<_> = self.entries.iter().collect();
            earlier.retain(|entry| !own.contains(entry));
            earlier.dedup();
            self.entries.splice(..0, earlier);
        }
        self.entries.get(self.entries.len().checked_sub(depth)?).map(String::as_str)
    }
}

fn load(path: &Path) -> io::Result<Vec<String>> {
    let bytes = tail(&open(path, OpenOptions::new().read(true))?, KEPT)?;
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let entries = bytes.split(|&byte| byte == b'\n').filter_map(|line| {
        let entry: Value = serde_json::from_slice(line).ok()?;
        let text = entry["text"].as_str().filter(|text| text.len() <= LARGEST_ENTRY)?;
        (entry["v"] == FORMAT).then(|| text.to_owned())
    });
    Ok(entries.collect())
}

fn append(path: &Path, line: &str) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let (mut file, is_locked) = lock(path)?;
    if file.metadata()?.mode() & 0o077 != 0 {
        file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
    }
    let end = tail(&file, line.len() as u64)?;
    if end == line.as_bytes() {
        return Ok(());
    }
    let is_torn = end.last().is_some_and(|&byte| byte != b'\n');
    file.write_all([if is_torn { "\n" } else { "" }, line].concat().as_bytes())?;
    if is_locked && file.metadata()?.len() > 2 * KEPT {
        shorten(&file, &fs::canonicalize(path)?)?;
    }
    Ok(())
}

/// Opens the file to append, and says whether it got the lock. A process that was stopped while
/// holding it must not stop this one, and an append is whole even without it.
fn lock(path: &Path) -> io::Result<(File, bool)> {
    let open = || open(path, OpenOptions::new().read(true).append(true).create(true));
    for _ in 0..LOCK_TRIES {
        let file = open()?;
        match file.try_lock() {
            Ok(()) if file.metadata()?.ino() == fs::metadata(path)?.ino() => {
                return Ok((file, true));
            }
            // Another process has just put a shorter file in its place.
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => std::thread::sleep(BETWEEN_TRIES),
            Err(TryLockError::Error(_)) => break,
        }
    }
    Ok((open()?, false))
}

/// Keeps the newest lines as they are, those in a later format too.
fn shorten(file: &File, path: &Path) -> io::Result<()> {
    let bytes = tail(file, KEPT)?;
    let start = bytes.iter().position(|&byte| byte == b'\n').map_or(0, |newline| newline + 1);
    let shorter = path.with_added_extension("new");
    open(&shorter, OpenOptions::new().write(true).create(true).truncate(true))?
        .write_all(&bytes[start..])?;
    fs::rename(shorter, path)
}

/// Only a regular file, and without waiting for a pipe's other end.
fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let file = options.mode(OWNER_ONLY).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

fn tail(file: &File, most: u64) -> io::Result<Vec<u8>> {
    let length = file.metadata()?.len();
    let mut bytes = vec![0; length.min(most) as usize];
    file.read_exact_at(&mut bytes, length.saturating_sub(most))?;
    Ok(bytes)
}
