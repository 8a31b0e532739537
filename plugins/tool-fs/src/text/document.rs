//! Changes a text file and no byte of it more than needed.
//!
//! The text is matched in a *plain* form, decoded and with each line end as one `\n`. Only what
//! differs is encoded; all else is copied from the old bytes.

use std::borrow::Cow;
use std::ops::Range;

use harness_sdk::prelude::*;
use harness_seams::fs::MAX_BYTES;

use super::diff;
use super::format::{Format, Offsets};
use crate::words::invalid;

/// The most separate changes in one edit.
pub const MAX_CHANGES: usize = 1_000_000;

/// A whole text file.
pub struct Document<'a> {
    /// How it is stored.
    pub format: Format,
    /// Its plain form.
    pub plain: String,
    bytes: &'a [u8],
    text: Cow<'a, str>,
    /// Where `plain` has a `\n` that stands for two characters.
    crlfs: Vec<usize>,
}

/// A file after a change.
pub struct Changed {
    /// Its contents.
    pub bytes: Vec<u8>,
    /// Its text.
    pub text: String,
}

/// `text` with each line end as one `\n`.
pub fn plain(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

impl<'a> Document<'a> {
    /// `None` if the file is binary.
    pub fn open(bytes: &'a [u8]) -> Option<Self> {
        let format = Format::of(bytes)?;
        let text = format.decode(&bytes[format.bom..]);
        let crlfs = memchr::memmem::find_iter(text.as_bytes(), "\r\n").enumerate();
        let crlfs = crlfs.map(|(earlier, at)| at - earlier).collect();
        Some(Self { format, plain: plain(&text), bytes, text, crlfs })
    }

    /// Its text, with its own line ends.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line numbers of places in the plain form, which must be in order.
    pub fn lines_of(&self, places: impl Iterator<Item = usize>) -> impl Iterator<Item = usize> {
        let separator = self.format.separator() as u8;
        places.scan((0, 1), move |(from, line), place| {
            let to = self.in_text(place);
            *line += memchr::memchr_iter(separator, &self.text.as_bytes()[*from..to]).count();
            *from = to;
            Some(*line)
        })
    }

    /// Puts `new` for `old`, which stands in the plain form at each of `places`.
    pub fn replace(&self, places: &[usize], old: &str, new: &str) -> Result<Changed> {
        // A lone carriage return compares as a line end, but is written as it was given.
        let new = new.replace("\r\n", "\n");
        let changes = diff::changes(old, &new.replace('\r', "\n"));
        let added: usize = changes.iter().map(|(_, to)| to.len()).sum();
        if places.len().saturating_mul(changes.len()) > MAX_CHANGES
            || places.len().saturating_mul(added) as u64 > MAX_BYTES
        {
            let limits = format!("{MAX_CHANGES} places or {} MiB", MAX_BYTES >> 20);
            let message = format!("Nothing changed: one call may change at most {limits}");
            return Err(invalid(message, "make the change with a script"));
        }
        let splices = places.iter().flat_map(|place| {
            changes.iter().map(|(from, to)| {
                (
                    self.in_text(*place + from.start)..self.in_text(*place + from.end),
                    &new[to.clone()],
                )
            })
        });
        self.splice(splices)
    }

    fn splice<'n>(
        &self,
        splices: impl Iterator<Item = (Range<usize>, &'n str)>,
    ) -> Result<Changed> {
        let (bom, body) = self.bytes.split_at(self.format.bom);
        let (mut bytes, mut text) = (bom.to_vec(), String::with_capacity(self.text.len()));
        let mut offsets = Offsets::new(&self.format, body);
        let (mut body_at, mut text_at, mut line) = (0, 0, None);
        for (range, new) in splices {
            let new = new.replace('\n', self.line_end_at(range.start, &mut line));
            bytes.extend(&body[body_at..offsets.of(range.start)]);
            bytes.extend(&*self.format.encode(&new)?);
            text.extend([&self.text[text_at..range.start], &new]);
            (body_at, text_at) = (offsets.of(range.end), range.end);
        }
        bytes.extend(&body[body_at..]);
        text.push_str(&self.text[text_at..]);
        if self.format.decode(&bytes[bom.len()..]) != text {
            let name = self.format.encoding.name();
            return Err(invalid(
                format!("Nothing changed: the new text would merge with bytes that are not {name}"),
                "replace the `\u{fffd}` next to it too",
            ));
        }
        Ok(Changed { bytes, text })
    }

    /// The end of the line that holds this place of the text. `known` saves the last answer and
    /// how far it reaches, so that many changes to one long line search it once.
    fn line_end_at(&self, place: usize, known: &mut Option<(usize, &'static str)>) -> &'static str {
        if self.format.separator() == '\r' {
            return "\r";
        }
        if known.is_none_or(|(reach, _)| reach < place) {
            let next = self.text[place..].find('\n').map(|distance| place + distance);
            let nearest = next.or_else(|| self.text.rfind('\n'));
            let is_crlf = nearest.is_some_and(|at| self.text[..at].ends_with('\r'));
            *known = Some((next.unwrap_or(usize::MAX), if is_crlf { "\r\n" } else { "\n" }));
        }
        known.map_or("\n", |(_, end)| end)
    }

    fn in_text(&self, place: usize) -> usize {
        place + self.crlfs.partition_point(|crlf| *crlf < place)
    }
}
