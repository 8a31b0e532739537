//! Recognises blocks a line at a time.

use super::inline::inline;
use super::markers::completed;
use super::nesting::{Nesting, indentation, is_rule, item, unindented};
use super::table::{self, Table};
use crate::highlight::Highlighter;
use crate::line::{Line, Style};
use crate::verbatim::verbatim;

/// Of a longer unfinished line, which can only be code, a preview shows just the end.
const MAX_PREVIEW_BYTES: usize = 5000;
const MAX_RULE_COLUMNS: usize = 80;
const HEADINGS: [Style; 4] = [
    Style::BOLD.and(Style::UNDERLINED).and(Style::MAGENTA),
    Style::BOLD.and(Style::MAGENTA),
    Style::BOLD,
    Style::BOLD.and(Style::ITALIC),
];

/// Why a piece of text ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Line,
    /// The line is long, and more of it follows.
    Cut,
    /// The rest has not arrived.
    Preview,
}

/// The block that the next piece may go on with.
#[derive(Clone, Default)]
enum Open {
    #[default]
    Nothing,
    /// A line that was cut, and its unfinished row.
    Text {
        row: Line,
        style: Style,
    },
    /// A table's header, if the next line says so.
    Header(String),
    Table(Table),
    Fence {
        marker: String,
        indent: usize,
        highlighter: Highlighter,
    },
    IndentedCode,
}

#[derive(Clone)]
pub struct Blocks {
    width: usize,
    nesting: Nesting,
    open: Open,
    /// An empty line that is shown only if something follows.
    gap: Option<Nesting>,
    has_begun: bool,
    lines: Vec<Line>,
}

impl Blocks {
    pub fn new(width: usize) -> Self {
        let (width, nesting, open) = (width.max(1), Nesting::default(), Open::Nothing);
        Self { width, nesting, open, gap: None, has_begun: false, lines: Vec::new() }
    }

    pub fn set_width(&mut self, width: usize) {
        self.width = width.max(1);
    }

    pub fn take_lines(&mut self) -> Vec<Line> {
        std::mem::take(&mut self.lines)
    }

    pub fn finish(mut self) -> Vec<Line> {
        self.close();
        self.lines
    }

    /// How the rest would look if the text ended with `partial`.
    pub fn preview(mut self, partial: &str) -> Vec<Line> {
        let is_marker = |character| "#-*+>`~=_|: \t\r".contains(character);
        if partial.len() > MAX_PREVIEW_BYTES {
            let start = partial.ceil_char_boundary(partial.len().saturating_sub(self.width));
            self.show(verbatim([("…", Style::DIM), (&partial[start..], Style::PLAIN)]));
        } else if !partial.chars().all(is_marker) {
            self.add(partial, Ending::Preview);
        }
        match &self.open {
            Open::Fence { .. } => return self.lines,
            Open::Header(header) if header.trim_start().starts_with('|') => {
                self.open = Open::Table(Table::new(header, Vec::new()));
            }
            _ => {}
        }
        self.finish()
    }

    /// Whether the line that begins so is code, which is never cut.
    pub fn is_code(&self, line: &str) -> bool {
        match self.open {
            Open::Fence { .. } => true,
            _ if !self.nesting.is_empty() || indentation(line) < 4 => false,
            Open::IndentedCode => true,
            Open::Nothing if self.gap.is_some() || !self.has_begun => {
                item(line).is_none() && fence(line).is_none()
            }
            _ => false,
        }
    }

    /// Whether the line that begins so may be part of a table.
    pub fn may_be_row(&self, line: &str) -> bool {
        !matches!(self.open, Open::Text { .. }) && table::is_row(line)
    }

    pub fn add(&mut self, piece: &str, ending: Ending) {
        let piece = piece.strip_suffix('\r').unwrap_or(piece);
        if let Open::Text { row, style } = &mut self.open {
            let (row, style) = (std::mem::take(row), *style);
            return self.text(row, piece, style, ending);
        }
        let (depth, rest) = self.nesting.follow(piece, matches!(self.open, Open::Fence { .. }));
        if depth == self.nesting.depth() && self.go_on(rest, ending) {
            return;
        }
        let is_code = !matches!(self.open, Open::Fence { .. }) && self.is_code(piece);
        self.close();
        self.nesting.leave(depth);
        if is_code && !piece.trim().is_empty() {
            self.open = Open::IndentedCode;
            return self.show(verbatim([(piece, Style::PLAIN)]));
        }
        let heading_gap = self.nesting.clone();
        let rest = self.nesting.enter(rest);
        if let Some((style, title)) = heading(rest) {
            self.gap.get_or_insert(heading_gap);
            self.text(Line::default(), title, style, ending);
        } else {
            self.begin(rest, ending);
        }
    }

    /// Gives `line` to the open block, if it belongs there.
    fn go_on(&mut self, line: &str, ending: Ending) -> bool {
        let room = self.room();
        match &mut self.open {
            Open::Fence { marker, indent, highlighter } => {
                let line = unindented(line, *indent);
                let closes =
                    |(run, info): (&str, &str)| run.starts_with(&*marker) && info.is_empty();
                if indentation(line) < 4 && fence(line).is_some_and(closes) {
                    self.close();
                } else {
                    let line = highlighter.line(line);
                    self.show(line);
                }
            }
            _ if ending == Ending::Cut => return false,
            Open::Header(header) => match table::alignments(line) {
                Some(alignments) => self.open = Open::Table(Table::new(header, alignments)),
                None => return false,
            },
            Open::Table(table) if table::is_row(line) && item(line).is_none() => {
                let line = if ending == Ending::Preview { &completed(line) } else { line };
                let rows = table.add(line, room);
                self.show_rows(rows);
            }
            _ => return false,
        }
        true
    }

    fn begin(&mut self, line: &str, ending: Ending) {
        if ending == Ending::Cut {
            self.text(Line::default(), line, Style::PLAIN, ending);
        } else if let Some((marker, info)) = fence(line) {
            if self.nesting.has_unshown_marker() {
                self.show_rows([Line::default()]);
            }
            self.show_fence(line.trim());
            // A half-typed name would load the wrong grammar.
            let highlighter = Highlighter::new(if ending == Ending::Line { info } else { "" });
            self.open =
                Open::Fence { marker: marker.into(), indent: indentation(line), highlighter };
        } else if is_rule(line) {
            self.show_rows([Line::new(&"─".repeat(self.room().min(MAX_RULE_COLUMNS)), Style::DIM)]);
        } else if table::is_row(line) {
            let line = if ending == Ending::Preview { completed(line) } else { line.into() };
            self.open = Open::Header(line);
        } else {
            self.text(Line::default(), line, Style::PLAIN, ending);
        }
    }

    /// Shows `row` and then `text`.
    fn text(&mut self, row: Line, text: &str, style: Style, ending: Ending) {
        let text = if ending == Ending::Preview { &completed(text) } else { text };
        let line = row.then(inline(text, style));
        let is_blank = line.spans().iter().all(|span| span.text.trim().is_empty());
        self.open = Open::Nothing;
        if is_blank && !self.nesting.has_unshown_marker() {
            if self.gap.as_ref().is_none_or(|gap| gap.depth() > self.nesting.depth()) {
                self.gap = Some(self.nesting.clone());
            }
            return;
        }
        let mut rows = line.wrap(self.room(), &Line::default());
        if ending == Ending::Cut {
            // Characters without width could otherwise make one row grow without end.
            let row = rows.pop_if(|row| row.text().len() < MAX_PREVIEW_BYTES).unwrap_or_default();
            self.open = Open::Text { row, style };
        }
        self.show_rows(rows);
    }

    fn close(&mut self) {
        match std::mem::take(&mut self.open) {
            Open::Nothing | Open::IndentedCode => {}
            Open::Text { row, style } => self.text(row, "", style, Ending::Line),
            Open::Header(line) => self.text(Line::default(), &line, Style::PLAIN, Ending::Line),
            Open::Table(mut table) => self.show_rows(table.flush(self.room())),
            Open::Fence { marker, .. } => self.show_fence(&marker),
        }
    }

    fn room(&self) -> usize {
        self.nesting.room(self.width)
    }

    /// Fences stay, since nothing else could set code apart without getting into what is copied.
    fn show_fence(&mut self, fence: &str) {
        for row in Line::new(fence, Style::DIM).wrap(self.width, &Line::default()) {
            self.show(row);
        }
    }

    fn show_rows(&mut self, rows: impl IntoIterator<Item = Line>) {
        for row in rows {
            for line in self.nesting.place(row, self.width) {
                self.show(line);
            }
        }
    }

    fn show(&mut self, line: Line) {
        if let Some(gap) = self.gap.take().filter(|_| self.has_begun) {
            self.lines.push(gap.gap(self.width));
        }
        self.has_begun = true;
        self.lines.push(line);
    }
}

/// A fence's marker and what follows it.
fn fence(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let mark = line.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let info = line.trim_start_matches(mark);
    let marker = &line[..line.len() - info.len()];
    (marker.len() >= 3 && !info.contains(mark)).then_some((marker, info.trim_start()))
}

fn heading(line: &str) -> Option<(Style, &str)> {
    let (marker, title) = line.trim().split_once(' ')?;
    let is_marker = |text: &str| text.len() <= 6 && text.bytes().all(|byte| byte == b'#');
    let title = title.strip_suffix(marker).filter(|title| title.ends_with(' ')).unwrap_or(title);
    is_marker(marker).then(|| (HEADINGS[marker.len().clamp(1, HEADINGS.len()) - 1], title.trim()))
}
