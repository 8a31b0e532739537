//! Finds known values, and telling parts of them, in one pass.

use std::collections::HashMap;
use std::ops::Range;

use crate::looks::{MIN_BYTES, is_mixed, is_random, is_worth_hiding};

/// What the tools put where they cut a line.
const CUT_STARTS: [&str; 2] = ["…", "[... "];
const CUT_ENDS: [&str; 2] = ["…", " ...]"];
/// Less than this much of a value tells nothing.
const MIN_AT_CUT: usize = 4;
const FILTER_BITS: u32 = 18;

/// A set of secrets. Adding one costs its length, so there is no automaton to build.
#[derive(Default)]
pub struct Values {
    values: Vec<String>,
    /// Which values have these eight bytes, and where first.
    pieces: HashMap<u64, Vec<(usize, usize)>>,
    /// A bit for each piece, which spares nearly every look-up.
    filter: Vec<u64>,
}

impl<T: AsRef<str>> FromIterator<T> for Values {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut all = Self::default();
        values.into_iter().for_each(|value| all.add(value.as_ref()));
        all
    }
}

impl Values {
    /// Adds each line of `value` that is worth hiding.
    pub fn add(&mut self, value: &str) {
        for line in value.split(['\n', '\r']).map(str::trim) {
            if !is_worth_hiding(line) || self.values.iter().any(|known| known == line) {
                continue;
            }
            self.filter.resize(1 << (FILTER_BITS - 6), 0);
            let index = self.values.len();
            for (offset, piece) in line.as_bytes().array_windows().enumerate() {
                let piece = u64::from_le_bytes(*piece);
                let (word, bit) = slot(piece);
                self.filter[word] |= bit;
                let places = self.pieces.entry(piece).or_default();
                if places.last().is_none_or(|(last, _)| *last != index) {
                    places.push((index, offset));
                }
            }
            self.values.push(line.into());
        }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.values.len()
    }

    /// The length of the longest.
    pub(crate) fn longest(&self) -> usize {
        self.values.iter().map(String::len).max().unwrap_or(0)
    }

    /// Where `text` has a value or a telling part of one, in order and apart.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = self.find_bytes(text.as_bytes());
        if !self.values.is_empty() {
            found.extend(cuts(text).flat_map(|cut| self.stubs(text.as_bytes(), cut)).flatten());
            found.sort_by_key(|range| range.start);
        }
        for range in &mut found {
            *range = text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end);
        }
        found.dedup_by(|next, last| {
            let overlaps = next.start < last.end;
            last.end = if overlaps { last.end.max(next.end) } else { last.end };
            overlaps
        });
        found
    }

    /// `text`, with `stand_in` for each find.
    pub fn replace(&self, text: &str, stand_in: &str) -> String {
        let (mut replaced, mut at) = (String::new(), 0);
        for range in self.find(text) {
            replaced.extend([&text[at..range.start], stand_in]);
            at = range.end;
        }
        replaced + &text[at..]
    }

    pub(crate) fn find_bytes(&self, text: &[u8]) -> Vec<Range<usize>> {
        let (mut found, mut piece, mut next) = (Vec::new(), 0_u64, 0);
        if self.values.is_empty() {
            return found;
        }
        let filter = &self.filter[..];
        for (last, byte) in text.iter().enumerate() {
            piece = piece >> 8 | (*byte as u64) << 56;
            let (word, bit) = slot(piece);
            if filter[word] & bit != 0 && last + 1 >= next + MIN_BYTES {
                let start = last + 1 - MIN_BYTES;
                let places = self.pieces.get(&piece).into_iter().flatten();
                if let Some(end) = places.filter_map(|it| self.telling(text, start, *it)).max() {
                    found.push(start..end);
                    next = end;
                }
            }
        }
        found
    }

    /// Where the likeness that begins at `start` ends, unless it may be chance or a public prefix.
    fn telling(&self, text: &[u8], start: usize, (index, offset): (usize, usize)) -> Option<usize> {
        let value = self.values[index].as_bytes();
        let length = text[start..].iter().zip(&value[offset..]).take_while(|(a, b)| a == b).count();
        let part = &value[offset..offset + length];
        let is_telling = length == value.len()
            || length >= 16 && (is_mixed(part) || 2 * length >= value.len())
            || length >= 10 && is_random(part)
            || touches_cut(text, &(start..start + length));
        is_telling.then_some(start + length)
    }

    /// The start of a value before a cut, and the end of one after it, if too short for a piece.
    fn stubs(&self, text: &[u8], cut: Range<usize>) -> [Option<Range<usize>>; 2] {
        let (before, after) = (&text[..cut.start], &text[cut.end..]);
        let longest = |fits: &dyn Fn(&[u8], usize) -> bool| {
            let any_fits =
                |length: &usize| self.values.iter().any(|it| fits(it.as_bytes(), *length));
            (MIN_AT_CUT..MIN_BYTES).rev().find(any_fits)
        };
        let head = longest(&|value, length| before.ends_with(&value[..length]));
        let tail = longest(&|value, length| after.starts_with(&value[value.len() - length..]));
        [head.map(|it| cut.start - it..cut.start), tail.map(|it| cut.end..cut.end + it)]
    }
}

fn slot(piece: u64) -> (usize, u64) {
    let hash = piece.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - FILTER_BITS);
    ((hash >> 6) as usize, 1 << (hash & 63))
}

/// The marks that say that a line was cut there.
pub fn cuts(text: &str) -> impl Iterator<Item = Range<usize>> {
    ["…", CUT_STARTS[1], CUT_ENDS[1]].into_iter().flat_map(|mark| {
        memchr::memmem::find_iter(text.as_bytes(), mark).map(|at| at..at + mark.len())
    })
}

/// Whether a line was cut at either end of `range`.
pub fn touches_cut(text: &[u8], range: &Range<usize>) -> bool {
    CUT_ENDS.iter().any(|mark| text[..range.start].ends_with(mark.as_bytes()))
        || CUT_STARTS.iter().any(|mark| text[range.end..].starts_with(mark.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_cut_anywhere_leaks_at_most_three_bytes() {
        for value in ["pre-fix-a1B2c3D4e5F6g7H8i9", "correct horse battery", "pässwörd-漢字-1"]
        {
            let values = Values::from_iter([value]);
            for (at, _) in value.char_indices() {
                let (head, tail) = value.split_at(at);
                let kept = |part: &'static str| if part.len() < MIN_AT_CUT { part } else { "#" };
                let shown = values.replace(&format!("({head}…\n[... cut ...]{tail})"), "#");
                assert_eq!(shown, format!("({}…\n[... cut ...]{})", kept(head), kept(tail)));
            }
        }
    }

    #[test]
    fn stand_ins_and_public_prefixes_stay() {
        let values = Values::from_iter(["ollama", "anything", "pre-fix-api03-a1B2c3D4e5F6g7H8i9"]);
        let text = "ollama takes anything; keys start with pre-fix-api03-";
        assert_eq!(values.replace(text, "#"), text);
        assert_eq!(values.replace("it has 2c3D4e5F6g7 in it", "#"), "it has # in it");
    }
}
