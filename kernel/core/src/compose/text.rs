//! Reads a text file as editors save it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use harness_sdk::{Error, Result};

const MAX_BYTES: u64 = 1 << 20;

/// Takes UTF-8 or UTF-16, with or without a byte order mark, and any line ends.
pub fn read(path: &Path) -> Result<String> {
    of(&bytes(path)?, path)
}

/// No more of them than it takes to tell that there are too many.
pub fn bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)).map_err(
        |error| {
            Error::config(format!("cannot read {}: {error}", path.display()))
                .remedy("check the path and its permissions")
        },
    )?;
    Ok(bytes)
}

/// As [`read`], for a file that has been read.
pub fn of(bytes: &[u8], path: &Path) -> Result<String> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::config("a config file may have at most 1 MiB")
            .at(path.display())
            .remedy("check that this is the file you meant"));
    }
    let text = decode(bytes).map_err(|line| {
        Error::config("this is neither UTF-8 nor UTF-16 text")
            .at(format!("{}:{line}", path.display()))
            .remedy("save the file as UTF-8")
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// The text, or the line on which it stops making sense.
fn decode(bytes: &[u8]) -> Result<String, usize> {
    let unit: fn([u8; 2]) -> u16 = match bytes {
        [0xff, 0xfe, ..] | [_, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, _, ..] => u16::from_be_bytes,
        _ => {
            return std::str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
                bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count()
            });
        }
    };
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::new();
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        let Ok(character) = character else { return Err(text.split('\n').count()) };
        text.push(character);
    }
    if odd.is_empty() { Ok(text) } else { Err(text.split('\n').count()) }
}
