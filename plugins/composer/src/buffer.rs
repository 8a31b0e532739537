//! A text, its cursor and its undo steps.

use std::collections::VecDeque;
use std::ops::Range;

use unicode_segmentation::{GraphemeCursor, UnicodeSegmentation};

use crate::text::{TOKEN, Text};

const UNDO_STEPS: usize = 200;

#[derive(Default)]
pub struct Buffer {
    text: Text,
    /// Always between graphemes.
    cursor: usize,
    earlier: VecDeque<(Text, usize)>,
}

impl Buffer {
    pub fn new(text: Text) -> Self {
        Self { cursor: text.shown().len(), text, earlier: VecDeque::new() }
    }

    pub fn text(&self) -> &Text {
        &self.text
    }

    pub fn cursor(&self) -> usize {
        self.cursor
    }

    pub fn before(&self) -> &str {
        &self.text.shown()[..self.cursor]
    }

    pub fn after(&self) -> &str {
        &self.text.shown()[self.cursor..]
    }

    /// Moves to `offset`, or to the end of the grapheme that it falls in.
    pub fn move_to(&mut self, offset: usize) {
        let shown = self.text.shown();
        let offset = shown.ceil_char_boundary(offset);
        let mut graphemes = GraphemeCursor::new(offset, shown.len(), true);
        self.cursor = match graphemes.is_boundary(shown, 0) {
            Ok(true) => offset,
            _ => graphemes.next_boundary(shown, 0).ok().flatten().unwrap_or(shown.len()),
        };
    }

    /// Puts `new` in place of `range` and the cursor after it. Returns what was there.
    pub fn splice(&mut self, range: Range<usize>, new: &Text) -> Text {
        let end = range.start + new.shown().len();
        let old = self.text.splice(range, new);
        self.move_to(end);
        old
    }

    /// Replaces everything, as one undo step.
    pub fn replace(&mut self, new: &Text) {
        self.remember();
        self.splice(0..self.text.shown().len(), new);
    }

    /// Starts an undo step.
    pub fn remember(&mut self) {
        if self.earlier.len() == UNDO_STEPS {
            self.earlier.pop_front();
        }
        self.earlier.push_back((self.text.clone(), self.cursor));
    }

    pub fn undo(&mut self) {
        if let Some(earlier) = self.earlier.pop_back() {
            (self.text, self.cursor) = earlier;
        }
    }

    pub fn left(&self) -> usize {
        self.cursor - self.before().graphemes(true).next_back().map_or(0, str::len)
    }

    pub fn right(&self) -> usize {
        self.cursor + self.after().graphemes(true).next().map_or(0, str::len)
    }

    pub fn line_start(&self) -> usize {
        self.before().rfind('\n').map_or(0, |newline| newline + 1)
    }

    pub fn line_end(&self) -> usize {
        self.cursor + self.after().find('\n').unwrap_or(self.after().len())
    }

    pub fn word_start(&self, is_in_word: fn(char) -> bool) -> usize {
        self.cursor - word_length(self.before().graphemes(true).rev(), is_in_word)
    }

    pub fn word_end(&self, is_in_word: fn(char) -> bool) -> usize {
        self.cursor + word_length(self.after().graphemes(true), is_in_word)
    }
}

/// The bytes up to the far side of the first word. A paste is a word of its own.
fn word_length<'a>(
    graphemes: impl Iterator<Item = &'a str>,
    is_in_word: fn(char) -> bool,
) -> usize {
    let (mut length, mut has_begun) = (0, false);
    for grapheme in graphemes {
        if grapheme.starts_with(TOKEN) {
            return length + usize::from(!has_begun);
        }
        let is_inside = grapheme.starts_with(is_in_word);
        if has_begun && !is_inside {
            break;
        }
        has_begun = is_inside;
        length += grapheme.len();
    }
    length
}
