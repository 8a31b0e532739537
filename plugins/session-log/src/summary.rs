//! What a list says of a log, from its first few kilobytes.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use harness_sdk::serde_json;
use harness_seams::session::Event;
use harness_seams::session::events::SessionStart;
use memchr::memmem;

use crate::line::salvage;
use crate::venue::Venue;

const TITLE_CHARACTERS: usize = 80;
/// Enough for the longest path, the events before the first message, and that message's start.
const HEAD_BYTES: usize = 8 << 10;
const MESSAGE: &[u8] = br#""message":{"role":"user""#;
const TEXT: &[u8] = br#"{"type":"text","text":"#;
/// The longest escape, which is a surrogate pair.
const ESCAPE_BYTES: usize = 12;

pub struct Head {
    /// `None` if `session/start` is lost.
    pub venue: Option<Venue>,
    pub title: String,
}

impl Head {
    /// `None` unless the file looks like a log.
    pub fn read(path: &Path) -> Option<Self> {
        let mut bytes = Vec::with_capacity(HEAD_BYTES);
        File::open(path).ok()?.take(HEAD_BYTES as u64).read_to_end(&mut bytes).ok()?;
        let first = bytes.split(|byte| *byte == b'\n').flat_map(salvage).next();
        // Damage can fill the whole head.
        if first.is_none() && bytes.len() < HEAD_BYTES {
            return None;
        }
        let start = first.and_then(|(_, _, json)| serde_json::from_slice::<Event>(json).ok());
        let start = start.filter(|event| event.get::<SessionStart>().is_some());
        let text = first_text(&bytes).unwrap_or_default();
        let words = text.split_whitespace().flat_map(|word| word.chars().chain([' ']));
        let title: String = words.take(TITLE_CHARACTERS).collect();
        let venue = start.as_ref().and_then(Venue::of).filter(|it| !it.workspace.is_empty());
        Some(Self { venue, title: title.trim_end().into() })
    }
}

/// The first prompt's text, or as much of it as `bytes` hold.
fn first_text(bytes: &[u8]) -> Option<String> {
    let line = bytes[memmem::find(bytes, MESSAGE)?..].split(|byte| *byte == b'\n').next()?;
    let string = &line[memmem::find(line, TEXT)? + TEXT.len()..];
    let parse = |json: &[u8]| serde_json::Deserializer::from_slice(json).into_iter().next()?.ok();
    let closed = |cut: usize| parse(&[&string[..string.len().saturating_sub(cut)], b"\""].concat());
    parse(string).or_else(|| (0..=ESCAPE_BYTES).find_map(closed))
}
