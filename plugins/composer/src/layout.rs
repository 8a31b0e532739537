//! Wraps a text into rows, and keeps where each grapheme went.

use std::borrow::Cow;

use harness_styled::{Line, Style, width};
use unicode_segmentation::UnicodeSegmentation;

use crate::text::{TOKEN, Text};

/// One grapheme, one paste, or the end of a line: a place for the cursor.
struct Cell<'a> {
    offset: usize,
    shown: Cow<'a, str>,
    style: Style,
    width: usize,
}

#[derive(Default)]
pub struct Row<'a> {
    cells: Vec<Cell<'a>>,
    width: usize,
}

impl Row<'_> {
    pub fn start(&self) -> usize {
        self.cells.first().map_or(0, |cell| cell.offset)
    }

    pub fn column_of(&self, offset: usize) -> usize {
        self.cells.iter().take_while(|cell| cell.offset < offset).map(|cell| cell.width).sum()
    }

    /// The offset of the cell that covers `column`, or else of the last.
    pub fn offset_at(&self, column: usize) -> usize {
        let mut end = 0;
        let covering = self.cells.iter().find(|cell| {
            end += cell.width;
            end > column
        });
        covering.or(self.cells.last()).map_or(0, |cell| cell.offset)
    }

    pub fn draw(&self, mut line: Line) -> Line {
        for cells in self.cells.chunk_by(|one, next| one.style == next.style) {
            line.push(&String::from_iter(cells.iter().map(|cell| &*cell.shown)), cells[0].style);
        }
        line
    }
}

/// The index of the row that holds `offset`.
pub fn row_of(rows: &[Row], offset: usize) -> usize {
    rows.partition_point(|row| row.start() <= offset).saturating_sub(1)
}

pub struct Layout<'a> {
    pub text: &'a Text,
    /// At least 1.
    pub columns: usize,
    pub is_secret: bool,
}

impl<'a> Layout<'a> {
    /// The rows of the line at `offset` and of `reach` lines on each side. The rest of a tall
    /// text costs nothing.
    pub fn around(&self, offset: usize, reach: usize) -> Vec<Row<'a>> {
        let shown = self.text.shown();
        let (before, after) = shown.split_at(offset);
        let mut start = before.rmatch_indices('\n').nth(reach).map_or(0, |(at, _)| at + 1);
        let end = after.match_indices('\n').nth(reach).map_or(shown.len(), |(at, _)| offset + at);
        let mut rows = Vec::new();
        for line in shown[start..end].split('\n') {
            self.wrap(line, start, &mut rows);
            start += line.len() + 1;
        }
        rows
    }

    fn wrap(&self, line: &'a str, start: usize, rows: &mut Vec<Row<'a>>) {
        let cells = line.grapheme_indices(true).map(|(at, shown)| self.cell(start + at, shown));
        let end =
            Cell { offset: start + line.len(), shown: "".into(), style: Style::PLAIN, width: 1 };
        let mut row = Row::default();
        // How many of the row's cells come before its unfinished word.
        let mut settled = 0;
        for cell in cells.chain([end]) {
            let is_blank = matches!(&*cell.shown, "" | " ");
            // The last column is kept for the space or the cursor after a word.
            let room = self.columns - usize::from(!is_blank);
            let stands_alone = is_blank || cell.width > 1;
            while !row.cells.is_empty() && row.width + cell.width > room {
                let kept = if stands_alone || settled == 0 { row.cells.len() } else { settled };
                let cells = row.cells.split_off(kept);
                let width = cells.iter().map(|cell| cell.width).sum();
                rows.push(std::mem::replace(&mut row, Row { cells, width }));
                settled = 0;
            }
            row.width += cell.width;
            row.cells.push(cell);
            if stands_alone {
                settled = row.cells.len();
            }
        }
        rows.push(row);
    }

    fn cell(&self, offset: usize, grapheme: &'a str) -> Cell<'a> {
        let (shown, style): (Cow<str>, _) = match grapheme.as_bytes() {
            _ if self.is_secret => ("•".into(), Style::PLAIN),
            [b' '..=b'~'] => (grapheme.into(), Style::PLAIN),
            _ if grapheme.starts_with(TOKEN) => (self.text.label(offset).into(), Style::CYAN),
            _ => match Line::new(grapheme, Style::PLAIN).text() {
                safe if width(&safe) == 0 => (safe.escape_unicode().collect(), Style::DIM),
                safe if safe == grapheme => (safe.into(), Style::PLAIN),
                safe => (safe.into(), Style::DIM),
            },
        };
        let shown = match width(&shown) {
            needed if needed <= self.columns => shown,
            _ if shown.is_ascii() => format!("{}…", &shown[..self.columns - 1]).into(),
            _ => "…".into(),
        };
        Cell { offset, width: width(&shown), shown, style }
    }
}
