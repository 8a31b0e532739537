//! Makes a file's bytes fit for a model.

use crate::Side;

/// The part of a file that is wanted.
#[derive(Clone, Copy)]
pub struct Portion {
    pub(crate) offset: u64,
    pub(crate) limit: u64,
}

impl Portion {
    /// At most `limit` bytes from the start.
    pub fn start(limit: u64) -> Self {
        Self { offset: 0, limit }
    }

    /// About the last `limit` bytes of a file that has `size`.
    pub fn end(limit: u64, size: u64) -> Self {
        // An even offset splits no unit of UTF-16.
        Self { offset: size.saturating_sub(limit).next_multiple_of(2), limit }
    }
}

/// What was read of a file.
#[derive(Clone)]
pub struct Text {
    /// The file's real path.
    pub path: String,
    /// Whose it turned out to be.
    pub side: Side,
    /// With `\n` for every line end, and masks for secrets.
    pub text: String,
    /// The whole file's size in bytes.
    pub size: u64,
    /// The file has more.
    pub is_cut: bool,
}

/// `None` for binary data.
pub fn decode(bytes: &[u8]) -> Option<String> {
    // A model reads tag characters, and the person who reviews the file does not see them.
    let is_unseen = |it: char| matches!(it, '\0' | '\u{e0000}'..='\u{e007f}');
    harness_encoding::decode(bytes).map(|text| text.replace(is_unseen, ""))
}

/// Drops the lines that the portion cut into, unless they are all that there is.
pub fn whole_lines(mut text: &str, lacks_start: bool, lacks_end: bool) -> &str {
    if lacks_start {
        text = text.trim_end().split_once('\n').map_or(text, |(_, rest)| rest);
    }
    if lacks_end {
        text = text.rsplit_once('\n').map_or(text, |(lines, _)| lines);
    }
    text
}
