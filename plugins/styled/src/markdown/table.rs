//! Tables that fit the screen.

use pulldown_cmark::Alignment;

use super::inline::inline;
use crate::line::{Line, Style};

/// Columns are sized by their content, so rows wait. A longer table settles in parts.
const MAX_WAITING_ROWS: usize = 50;
const MAX_WAITING_BYTES: usize = 16 << 10;
/// A column is not squeezed below its longest word, up to this width.
const LEAST_COLUMNS: usize = 12;
const MAX_COLUMNS: usize = 64;
const SEPARATOR: &str = " │ ";
const SEPARATOR_COLUMNS: usize = 3;

/// Its lines, of which `<br>` makes several.
type Cell = Vec<Line>;

#[derive(Clone, Copy, Default)]
struct Need {
    least: usize,
    most: usize,
}

#[derive(Clone)]
pub struct Table {
    header: Vec<Cell>,
    alignments: Vec<Alignment>,
    needs: Vec<Need>,
    waiting: Vec<Vec<Cell>>,
    waiting_bytes: usize,
    has_begun: bool,
}

impl Table {
    pub fn new(header: &str, alignments: Vec<Alignment>) -> Self {
        let (needs, waiting) = (Vec::new(), Vec::new());
        let mut table = Self {
            header: Vec::new(),
            alignments,
            needs,
            waiting,
            waiting_bytes: 0,
            has_begun: false,
        };
        table.header = table.measured(header, Style::BOLD);
        table
    }

    /// Takes a row, and gives the lines that have settled.
    pub fn add(&mut self, line: &str, width: usize) -> Vec<Line> {
        let row = self.measured(line, Style::PLAIN);
        self.waiting.push(row);
        self.waiting_bytes += line.len();
        let is_full =
            self.waiting.len() >= MAX_WAITING_ROWS || self.waiting_bytes >= MAX_WAITING_BYTES;
        if is_full { self.flush(width) } else { Vec::new() }
    }

    /// The lines of all that waits.
    pub fn flush(&mut self, width: usize) -> Vec<Line> {
        let lines = match self.widths(width) {
            Some(widths) => self.grid(&widths),
            None => self.records(width),
        };
        self.waiting.clear();
        (self.waiting_bytes, self.has_begun) = (0, true);
        lines
    }

    fn measured(&mut self, line: &str, style: Style) -> Vec<Cell> {
        let row = Vec::from_iter(cells(line).into_iter().map(|text| cell(text, style)));
        self.needs.resize(self.needs.len().max(row.len()), Need::default());
        for (need, cell) in self.needs.iter_mut().zip(&row) {
            for line in cell {
                let word = line.text().split(' ').map(crate::width).max().unwrap_or(0);
                need.most = need.most.max(line.width());
                let least = word.max(line.width() / 4).min(LEAST_COLUMNS);
                need.least = need.least.max(least);
            }
        }
        row
    }

    /// Shares `width` out, narrowest column first, unless it is too little.
    fn widths(&self, width: usize) -> Option<Vec<usize>> {
        let mut widths = Vec::from_iter(self.needs.iter().map(|need| need.least.max(1)));
        let separators = SEPARATOR_COLUMNS * widths.len().saturating_sub(1);
        for _ in 0..width.checked_sub(widths.iter().sum::<usize>() + separators)? {
            let wanting =
                widths.iter_mut().zip(&self.needs).filter(|(has, need)| **has < need.most);
            let Some(narrowest) = wanting.map(|(has, _)| has).min() else { break };
            *narrowest += 1;
        }
        Some(widths)
    }

    fn grid(&self, widths: &[usize]) -> Vec<Line> {
        let rule = Vec::from_iter(widths.iter().map(|&width| "─".repeat(width))).join("─┼─");
        let rows = Vec::from_iter(self.waiting.iter().map(|row| self.grid_row(row, widths)));
        let has_tall_row = rows.iter().any(|row| row.len() > 1);
        let mut lines =
            if self.has_begun { Vec::new() } else { self.grid_row(&self.header, widths) };
        for (index, row) in rows.into_iter().enumerate() {
            if has_tall_row || (index == 0 && !self.has_begun) {
                lines.push(Line::new(&rule, Style::DIM));
            }
            lines.extend(row);
        }
        lines
    }

    fn grid_row(&self, row: &[Cell], widths: &[usize]) -> Vec<Line> {
        let wrapped = |(cell, &width): (&Cell, &usize)| {
            Vec::from_iter(cell.iter().flat_map(|line| line.wrap(width, &Line::default())))
        };
        let cells = Vec::from_iter(row.iter().zip(widths).map(wrapped));
        let line = |index: usize| {
            let mut line = Line::default();
            for (column, &width) in widths.iter().enumerate() {
                let text = cells.get(column).and_then(|cell| cell.get(index));
                let text = text.cloned().unwrap_or_default();
                let spare = width.saturating_sub(text.width());
                let left = match self.alignments.get(column) {
                    Some(Alignment::Right) => spare,
                    Some(Alignment::Center) => spare / 2,
                    _ => 0,
                };
                line = line.with(&" ".repeat(left), Style::PLAIN).then(text);
                if column + 1 < widths.len() {
                    line.push(&" ".repeat(spare - left), Style::PLAIN);
                    line.push(SEPARATOR, Style::DIM);
                }
            }
            line
        };
        (0..cells.iter().map(Vec::len).max().unwrap_or(0)).map(line).collect()
    }

    /// Each cell on a line of its own, after its column's name.
    fn records(&self, width: usize) -> Vec<Line> {
        let indent = Line::new("  ", Style::PLAIN);
        if self.waiting.is_empty() && !self.has_begun {
            return self
                .header
                .iter()
                .flatten()
                .flat_map(|line| line.wrap(width, &indent))
                .collect();
        }
        let mut lines = Vec::new();
        for (index, row) in self.waiting.iter().enumerate() {
            let is_first = index == 0 && !self.has_begun;
            if !is_first {
                lines.push(Line::new(&"─".repeat(width.min(LEAST_COLUMNS)), Style::DIM));
            }
            for column in 0..row.len().max(if is_first { self.header.len() } else { 0 }) {
                let (name, value) = (joined(self.header.get(column)), joined(row.get(column)));
                let colon = if name.spans().is_empty() { "" } else { ": " };
                lines.extend(name.with(colon, Style::DIM).then(value).wrap(width, &indent));
            }
        }
        lines.retain(|line| !line.spans().is_empty());
        lines
    }
}

fn joined(cell: Option<&Cell>) -> Line {
    let lines = cell.into_iter().flatten().cloned();
    lines.reduce(|all, line| all.with(" ", Style::PLAIN).then(line)).unwrap_or_default()
}

fn cell(text: &str, style: Style) -> Cell {
    let text = text.replace("\\|", "|").replace("<br/>", "<br>").replace("<br />", "<br>");
    split(&text, "<br>").into_iter().map(|part| inline(part.trim(), style)).collect()
}

pub fn is_row(line: &str) -> bool {
    line.contains('|') && (line.trim_start().starts_with('|') || cells(line).len() > 1)
}

/// What the line under a header says, if it is one.
pub fn alignments(line: &str) -> Option<Vec<Alignment>> {
    let alignment = |cell: &str| {
        let dashes = cell.trim_matches(':');
        let alignment = match (cell.starts_with(':'), cell.ends_with(':')) {
            (true, true) => Alignment::Center,
            (false, true) => Alignment::Right,
            _ => Alignment::Left,
        };
        (!dashes.is_empty() && dashes.bytes().all(|byte| byte == b'-')).then_some(alignment)
    };
    is_row(line).then(|| cells(line).into_iter().map(str::trim).map(alignment).collect())?
}

fn cells(line: &str) -> Vec<&str> {
    let line = line.trim();
    let mut cells = split(line.strip_prefix('|').unwrap_or(line), "|");
    if cells.len() > 1 {
        cells.pop_if(|last| last.is_empty());
    }
    cells
}

/// Splits where `separator` is neither escaped nor in code.
fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start, mut at) = (Vec::new(), 0, 0);
    while at < text.len() && parts.len() + 1 < MAX_COLUMNS {
        let rest = &text.as_bytes()[at..];
        at += match rest {
            [b'\\', ..] => 2,
            [b'`', ..] => {
                let run = rest.iter().take_while(|&&byte| byte == b'`').count();
                let (marker, after) = text[at..].split_at(run);
                run + after.find(marker).map_or(0, |length| length + run)
            }
            _ if rest.starts_with(separator.as_bytes()) => {
                parts.push(&text[start..at]);
                start = at + separator.len();
                separator.len()
            }
            _ => 1,
        };
    }
    parts.push(&text[start..]);
    parts
}
