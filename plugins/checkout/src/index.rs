//! The nested checkouts that git's index names. `git status` enters each, and heeds its config.
//!
//! The format is that of `gitformat-index`, versions 2 to 4.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use crate::paths::{entries, read, real};

const LARGEST: u64 = 512 << 20;
const MOST_KEPT: usize = 1024;
/// Of SHA-1 and of SHA-256. The file does not say which it has.
const HASH_SIZES: [usize; 2] = [20, 32];
const MODE_AT: usize = 24;
const HASH_AT: usize = 40;
const GITLINK: u32 = 0o16;
const EXTENDED: u16 = 0x4000;
const LONG_NAME: u16 = 0xfff;

/// Inode, size and change time. A large index is parsed again only when it changes.
type Stamp = (u64, u64, i64, i64);
static PARSED: Mutex<BTreeMap<PathBuf, (Stamp, Vec<PathBuf>)>> = Mutex::new(BTreeMap::new());

/// Relative to the checkout whose index is in `folder`.
pub fn gitlinks(folder: &Path) -> Vec<PathBuf> {
    let file = real(&folder.join("index"));
    let Ok(found) = file.symlink_metadata() else { return Vec::new() };
    let stamp = (found.ino(), found.len(), found.ctime(), found.ctime_nsec());
    if let Some((_, links)) = PARSED.lock().get(&file).filter(|(old, _)| *old == stamp) {
        return links.clone();
    }
    let mut links = names(&file, false);
    // In a split index, an entry with no name takes that of one in a shared index.
    let has_nameless = links.iter().any(|name| name.as_os_str().is_empty());
    for shared in
        entries(folder).filter(|it| it.file_name().as_bytes().starts_with(b"sharedindex."))
    {
        links.extend(names(&real(&shared.path()), has_nameless));
    }
    let mut parsed = PARSED.lock();
    if parsed.len() >= MOST_KEPT {
        parsed.clear();
    }
    parsed.insert(file, (stamp, links.clone()));
    links
}

/// Of the nested checkouts, or of every entry.
pub fn names(file: &Path, wants_all: bool) -> Vec<PathBuf> {
    let (index, mut names) = (read(file, LARGEST).unwrap_or_default(), Vec::new());
    // With the wrong size it soon stops making sense. A name that it gives meanwhile does no harm.
    for hash_size in HASH_SIZES {
        parse(&index, hash_size, |name, is_gitlink| {
            if is_gitlink || wants_all {
                names.push(OsStr::from_bytes(name).into());
            }
        });
    }
    names
}

fn parse(index: &[u8], hash_size: usize, mut visit: impl FnMut(&[u8], bool)) -> Option<()> {
    let number =
        |bytes: &[u8], at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
    let (version, count) = (number(index.strip_prefix(b"DIRC")?, 0)?, number(index, 8)?);
    let (mut rest, mut name) = (index.get(12..)?, Vec::new());
    for _ in 0..count {
        let flags = u16::from_be_bytes(*rest.get(HASH_AT + hash_size..)?.first_chunk()?);
        let mut at = HASH_AT + hash_size + if flags & EXTENDED == 0 { 2 } else { 4 };
        let mut kept = 0;
        if version == 4 {
            let (dropped, size) = offset(rest.get(at..)?)?;
            (kept, at) = (name.len().saturating_sub(dropped), at + size);
        }
        name.truncate(kept);
        let length = match flags & LONG_NAME {
            LONG_NAME => rest.get(at..)?.iter().position(|byte| *byte == 0)?,
            length => usize::from(length).checked_sub(kept)?,
        };
        name.extend(rest.get(at..at + length)?);
        visit(name.split(|byte| *byte == 0).next()?, number(rest, MODE_AT)? >> 12 & 0xf == GITLINK);
        let end = at + length + 1;
        rest = rest.get(if version == 4 { end } else { end.next_multiple_of(8) }..)?;
    }
    Some(())
}

/// Git's variable-length number, and how many bytes it takes.
fn offset(bytes: &[u8]) -> Option<(usize, usize)> {
    let size = bytes.iter().take(8).position(|byte| byte & 0x80 == 0)? + 1;
    let digits = bytes[..size].iter().map(|byte| usize::from(byte & 0x7f));
    Some((digits.reduce(|value, digit| (value + 1) << 7 | digit)?, size))
}
