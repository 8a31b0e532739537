//! A file's version is a hash of its contents, because a clock can't tell two quick writes apart.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use harness_seams::fs::MAX_BYTES;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

const BLOCK_BYTES: usize = 64 << 10;

/// The version of a file that holds `content`.
pub fn of_bytes(content: &[u8]) -> String {
    format!("{:032x}", xxh3_128(content))
}

/// The version of an open file. One too large to have been written here goes by its metadata, so
/// that looking at the start of a huge log stays cheap.
pub fn of_file(file: &File) -> io::Result<String> {
    let facts = file.metadata()?;
    if facts.len() > MAX_BYTES {
        let (inode, size) = (facts.ino(), facts.len());
        return Ok(format!("{inode:x}-{size:x}-{:x}.{:x}", facts.ctime(), facts.ctime_nsec()));
    }
    let (mut hash, mut block, mut offset) = (Xxh3Default::new(), vec![0; BLOCK_BYTES], 0);
    while offset <= MAX_BYTES {
        match file.read_at(&mut block, offset)? {
            0 => break,
            count => {
                hash.update(&block[..count]);
                offset += count as u64;
            }
        }
    }
    Ok(format!("{:032x}", hash.digest128()))
}
