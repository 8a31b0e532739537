//! A unified diff as people read it. They approve changes from it, so it hides nothing.

mod parse;
mod words;

use parse::{Entry, Sign};

use crate::line::{Line, Style};
use crate::verbatim::verbatim;

/// Line numbers give way if they would leave text less room than this.
const LEAST_ROOM: usize = 12;

/// `unified` with each file's name, line numbers and changed words marked, within `width`.
pub fn diff(unified: &str, width: usize) -> Vec<Line> {
    let entries = parse::entries(unified);
    let numbers = entries.iter().filter_map(|entry| match entry {
        Entry::Text { number, .. } => *number,
        _ => None,
    });
    let digits = numbers.max().map_or(0, |number| number.to_string().len());
    let gutter = Gutter::new(digits, width);
    let mut lines = Vec::new();
    for (entry, partner) in entries.iter().zip(partners(&entries)) {
        match entry {
            Entry::File(name) => {
                lines.extend((!lines.is_empty()).then(Line::default));
                lines.extend(verbatim([(name.as_str(), Style::BOLD)]).fold(width));
            }
            Entry::Hunk(heading) => {
                let text = verbatim([(*heading, Style::DIM)]);
                lines.extend(gutter.rows("", Line::new("⋮ ", Style::DIM), text));
            }
            Entry::Note(text) => lines.extend(verbatim([(*text, Style::YELLOW)]).fold(width)),
            Entry::Text { sign, number, text } => {
                let (sign, text) = match sign {
                    Sign::Kept => {
                        (Line::new("  ", Style::PLAIN), verbatim([(*text, Style::PLAIN)]))
                    }
                    Sign::Removed => changed("- ", text, partner, Style::RED),
                    Sign::Added => changed("+ ", text, partner, Style::GREEN),
                };
                let number = number.map(|number| number.to_string()).unwrap_or_default();
                lines.extend(gutter.rows(&number, sign, text));
            }
        }
    }
    lines
}

fn changed(sign: &str, text: &str, partner: Option<&str>, style: Style) -> (Line, Line) {
    (Line::new(sign, style), words::marked(text, partner, style))
}

/// For each entry, the line that it replaces or that replaces it.
fn partners<'a>(entries: &[Entry<'a>]) -> Vec<Option<&'a str>> {
    let mut partners = vec![None; entries.len()];
    let (mut removed, mut is_adding) = (std::collections::VecDeque::new(), false);
    for (index, entry) in entries.iter().enumerate() {
        match entry {
            Entry::Text { sign: Sign::Removed, text, .. } => {
                if std::mem::take(&mut is_adding) {
                    removed.clear();
                }
                removed.push_back((index, *text));
            }
            Entry::Text { sign: Sign::Added, text, .. } => {
                is_adding = true;
                if let Some((old_index, old)) = removed.pop_front() {
                    (partners[old_index], partners[index]) = (Some(*text), Some(old));
                }
            }
            Entry::Note(_) => {}
            _ => removed.clear(),
        }
    }
    partners
}

struct Gutter {
    digits: usize,
    width: usize,
}

impl Gutter {
    const SIGN_COLUMNS: usize = 2;

    fn new(digits: usize, width: usize) -> Self {
        let has_room = digits + 1 + Self::SIGN_COLUMNS + LEAST_ROOM <= width;
        Self { digits: if has_room { digits } else { 0 }, width }
    }

    /// Every row has the sign, so that no text can pass for a line of another kind.
    fn rows(&self, mut number: &str, sign: Line, text: Line) -> Vec<Line> {
        let Self { digits, width } = *self;
        let numbered = |number: &str| match digits {
            0 => sign.clone(),
            _ => Line::new(&format!("{number:>digits$} "), Style::DIM).then(sign.clone()),
        };
        let room = width.saturating_sub(numbered("").width());
        if room < 2 {
            return sign.then(text).fold(width);
        }
        let rows = text.fold(room).into_iter();
        rows.map(|row| numbered(std::mem::take(&mut number)).then(row)).collect()
    }
}
