//! Fits a line to a width.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use crate::line::{Line, Style, width};

/// Wide punctuation that should not begin a row, and that should not end one.
const CLOSERS: &str = "、。，．：；！？）」』】〉》ー";
const OPENERS: &str = "（「『【〈《";

/// A grapheme.
#[derive(Clone, Copy)]
struct Cell<'a> {
    text: &'a str,
    /// Its offset in the line's text.
    at: usize,
    width: usize,
}

impl Cell<'_> {
    fn is_space(&self) -> bool {
        self.text == " "
    }

    fn sticks_to(&self, next: &Self) -> bool {
        let is_narrow = self.width < 2 && next.width < 2;
        !next.is_space()
            && (is_narrow
                || next.width == 0
                || CLOSERS.contains(next.text)
                || OPENERS.contains(self.text))
    }
}

/// The rows so far, as ranges of the line's text.
struct Rows {
    done: Vec<Range<usize>>,
    row: Range<usize>,
    used: usize,
    room: usize,
    later_room: usize,
}

impl Rows {
    fn new(room: usize, later_room: usize) -> Self {
        Self { done: Vec::new(), row: 0..0, used: 0, room, later_room }
    }

    fn fits(&self, columns: usize) -> bool {
        self.used + columns <= self.room
    }

    fn begin_row(&mut self, at: usize) {
        let row = std::mem::replace(&mut self.row, at..at);
        if !row.is_empty() {
            self.done.push(row);
            self.room = self.later_room;
        }
        self.used = 0;
    }

    fn add(&mut self, cell: &Cell) {
        if cell.width > 0 && self.used > 0 && !self.fits(cell.width) {
            self.begin_row(cell.at);
        }
        self.used += cell.width;
        self.row.end = cell.at + cell.text.len();
    }

    fn add_word(&mut self, gap: &[Cell], word: &[Cell]) {
        let Some(first) = word.first() else {
            if self.fits(gap.len()) {
                gap.iter().for_each(|cell| self.add(cell));
            }
            return;
        };
        let columns: usize = word.iter().map(|cell| cell.width).sum();
        // A word that will be cut anyway may as well begin here.
        let needed = if columns > self.later_room { first.width.max(1) } else { columns };
        if self.fits(gap.len() + needed) {
            gap.iter().for_each(|cell| self.add(cell));
        } else {
            self.begin_row(first.at);
        }
        word.iter().for_each(|cell| self.add(cell));
    }

    fn finish(mut self) -> Vec<Range<usize>> {
        self.done.push(self.row);
        self.done
    }
}

impl Line {
    /// Word-wraps by display width. Later rows begin with `indent`, unless it leaves no room. The
    /// spaces at a break are dropped. Never empty.
    pub fn wrap(&self, width: usize, indent: &Self) -> Vec<Self> {
        let width = width.max(1);
        if self.width() <= width {
            return vec![self.clone()];
        }
        let indent = if indent.width() + 2 <= width { indent } else { &Self::default() };
        let mut rows = Rows::new(width, width - indent.width());
        let cells = Vec::from_iter(self.cells());
        let mut rest = cells.as_slice();
        while !rest.is_empty() {
            let (gap, after) = rest.split_at(rest.iter().take_while(|c| c.is_space()).count());
            let word = after.chunk_by(Cell::sticks_to).next().unwrap_or_default();
            rows.add_word(gap, word);
            rest = &after[word.len()..];
        }
        let mut rows = self.parts(rows.finish());
        for row in rows.iter_mut().skip(1) {
            *row = indent.clone().then(std::mem::take(row));
        }
        rows
    }

    /// Breaks exactly where a terminal would, losing and adding nothing. Never empty.
    pub fn fold(&self, width: usize) -> Vec<Self> {
        let mut rows = Rows::new(width.max(1), width.max(1));
        self.cells().for_each(|cell| rows.add(&cell));
        self.parts(rows.finish())
    }

    /// At most `width` columns, ending in `…` if cut.
    #[must_use]
    pub fn clip(&self, width: usize) -> Self {
        if width == 0 {
            return Self::default();
        }
        let (mut used, mut kept) = (0, 0);
        for cell in self.cells() {
            used += cell.width;
            if used > width {
                let head = self.parts(std::iter::once(0..kept)).pop().unwrap_or_default();
                let style = head.spans().last().map_or(Style::PLAIN, |span| span.style);
                return head.with("…", style);
            } else if used < width {
                kept = cell.at + cell.text.len();
            }
        }
        self.clone()
    }

    fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        let graphemes = self.spans().iter().flat_map(|span| graphemes(&span.text));
        graphemes.scan(0, |at, text| {
            let cell = Cell { text, at: *at, width: width(text) };
            *at += text.len();
            Some(cell)
        })
    }

    /// `ranges` of its text, which ascend.
    fn parts(&self, ranges: impl IntoIterator<Item = Range<usize>>) -> Vec<Self> {
        let (mut spans, mut offset) = (self.spans(), 0);
        let part = |range: Range<usize>| {
            let mut part = Self::default();
            while let [span, later @ ..] = spans {
                let end = offset + span.text.len();
                let inside = |at: usize| at.clamp(offset, end) - offset;
                part.push_harmless(&span.text[inside(range.start)..inside(range.end)], span.style);
                if end > range.end {
                    break;
                }
                (spans, offset) = (later, end);
            }
            part
        };
        ranges.into_iter().map(part).collect()
    }
}

/// Spares ASCII the cost of Unicode's rules.
fn graphemes(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let length = match text.as_bytes() {
            [0..0x80] | [0..0x80, 0..0x80, ..] => 1,
            _ => text.graphemes(true).next()?.len(),
        };
        let (grapheme, rest) = text.split_at(length);
        text = rest;
        Some(grapheme)
    })
}
