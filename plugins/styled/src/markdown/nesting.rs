//! The quotes and list items that a line is in.

use crate::line::{Line, Style};

/// Deeper markers are shown as text.
const MAX_DEPTH: usize = 12;
const BULLETS: [&str; 3] = ["• ", "◦ ", "▪ "];
/// A margin that leaves text less room than this is not kept on later rows.
const LEAST_ROOM: usize = 6;

#[derive(Clone)]
enum Level {
    Quote,
    Item {
        /// Where its text begins in the source.
        indent: usize,
        /// What a line needs to belong to it. CommonMark asks for `indent`, but writers put two
        /// spaces under `1.`.
        least_indent: usize,
        marker: Line,
        is_marker_shown: bool,
    },
}

#[derive(Clone, Default)]
pub struct Nesting {
    levels: Vec<Level>,
}

impl Nesting {
    pub fn is_empty(&self) -> bool {
        self.levels.is_empty()
    }

    /// How many levels `line` stays in, and the rest of it.
    pub fn follow<'a>(&mut self, mut line: &'a str, is_code: bool) -> (usize, &'a str) {
        for (depth, level) in self.levels.iter_mut().enumerate() {
            line = match level {
                Level::Quote => match quoted(line) {
                    Some(rest) => rest,
                    None => return (depth, line),
                },
                Level::Item { indent, least_indent, .. } => {
                    if !is_code && !line.trim().is_empty() {
                        if indentation(line) < *least_indent {
                            return (depth, line);
                        }
                        *indent = indentation(line).min(*indent);
                    }
                    unindented(line, *indent)
                }
            };
        }
        (self.levels.len(), line)
    }

    pub fn depth(&self) -> usize {
        self.levels.len()
    }

    pub fn leave(&mut self, depth: usize) {
        self.levels.truncate(depth);
    }

    /// Enters the levels that `line` begins, and gives the rest of it.
    pub fn enter<'a>(&mut self, mut line: &'a str) -> &'a str {
        while self.levels.len() < MAX_DEPTH && !is_rule(line) {
            if let Some(rest) = quoted(line) {
                self.levels.push(Level::Quote);
                line = rest;
            } else if let Some((marker, rest)) = item(line) {
                let (marker_width, start) = (marker.len() + 1, indentation(line));
                let (marker, rest) = self.marker(marker, rest.trim_start());
                let (indent, least_indent) = (start + marker_width, start + 2);
                let is_marker_shown = false;
                self.levels.push(Level::Item { indent, least_indent, marker, is_marker_shown });
                line = rest;
            } else {
                break;
            }
        }
        line
    }

    fn marker<'a>(&self, source: &str, rest: &'a str) -> (Line, &'a str) {
        let items = self.levels.iter().filter(|level| matches!(level, Level::Item { .. })).count();
        let is_numbered = source.len() > 1;
        let number = if is_numbered { format!("{source} ") } else { String::new() };
        let number = Line::new(&number, Style::BLUE);
        match rest.split_at_checked(4) {
            Some(("[ ] ", rest)) => (number.with("☐ ", Style::PLAIN), rest),
            Some(("[x] " | "[X] ", rest)) => (number.with("✓ ", Style::GREEN), rest),
            _ if is_numbered => (number, rest),
            // It may mean "added".
            _ if source == "+" => (Line::new("+ ", Style::BLUE), rest),
            _ => (Line::new(BULLETS[items % BULLETS.len()], Style::BLUE), rest),
        }
    }

    pub fn has_unshown_marker(&self) -> bool {
        self.levels.iter().any(|level| matches!(level, Level::Item { is_marker_shown: false, .. }))
    }

    /// How many columns the margin leaves.
    pub fn room(&self, width: usize) -> usize {
        if self.fits(width) { width - self.margin_width() } else { width }
    }

    /// `row`, which fits the room, behind the margin.
    pub fn place(&mut self, row: Line, width: usize) -> Vec<Line> {
        let (fits, mut margin) = (self.fits(width), Line::default());
        let has_news = self.has_unshown_marker();
        for level in &mut self.levels {
            match level {
                Level::Quote if fits || has_news => margin.push("│ ", Style::DIM),
                Level::Item { marker, is_marker_shown: is_shown @ false, .. } => {
                    margin = margin.then(marker.clone());
                    *is_shown = true;
                }
                Level::Item { marker, .. } if fits => {
                    margin.push(&" ".repeat(marker.width()), Style::PLAIN);
                }
                _ => {}
            }
        }
        let row = margin.then(row);
        if fits { vec![row] } else { row.wrap(width, &Line::default()) }
    }

    /// An empty line, through which the quotes' bars go on.
    pub fn gap(&self, width: usize) -> Line {
        let last_quote = self.levels.iter().rposition(|level| matches!(level, Level::Quote));
        let Some(last_quote) = last_quote.filter(|_| self.fits(width)) else {
            return Line::default();
        };
        let mut outer = Self { levels: self.levels[..last_quote].to_vec() };
        outer.place(Line::new("│", Style::DIM), width).pop().unwrap_or_default()
    }

    fn fits(&self, width: usize) -> bool {
        self.margin_width() + LEAST_ROOM <= width
    }

    fn margin_width(&self) -> usize {
        let columns = |level: &Level| match level {
            Level::Quote => 2,
            Level::Item { marker, .. } => marker.width(),
        };
        self.levels.iter().map(columns).sum()
    }
}

/// Not `>= 2`.
fn quoted(line: &str) -> Option<&str> {
    let rest = line.trim_start().strip_prefix('>').filter(|rest| !rest.starts_with('='))?;
    Some(rest.strip_prefix(' ').unwrap_or(rest))
}

/// A list item's marker and its text.
pub fn item(line: &str) -> Option<(&str, &str)> {
    let (marker, rest) = line.trim_start().split_once([' ', '\t'])?;
    let is_number = |n: &str| (1..10).contains(&n.len()) && n.bytes().all(|b| b.is_ascii_digit());
    let is_marker =
        matches!(marker, "-" | "*" | "+") || marker.strip_suffix(['.', ')']).is_some_and(is_number);
    is_marker.then_some((marker, rest))
}

pub fn is_rule(line: &str) -> bool {
    let marks = || line.chars().filter(|character| *character != ' ');
    ['-', '*', '_'].iter().any(|&mark| marks().all(|c| c == mark)) && marks().count() >= 3
}

pub fn indentation(line: &str) -> usize {
    line.bytes().map_while(columns).sum()
}

/// `line` without up to `most` columns of indentation.
pub fn unindented(line: &str, most: usize) -> &str {
    let mut removed = 0;
    let is_within = |columns: &usize| {
        removed += columns;
        removed <= most
    };
    &line[line.bytes().map_while(columns).take_while(is_within).count()..]
}

fn columns(byte: u8) -> Option<usize> {
    match byte {
        b' ' => Some(1),
        b'\t' => Some(4),
        _ => None,
    }
}
