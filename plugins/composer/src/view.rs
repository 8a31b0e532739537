//! What to draw, and the parts that every list shares.

use std::ops::Range;

use harness_styled::{Line, Style};

/// Lines no wider than the width that was given, and no more than the rows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    /// From the top.
    pub lines: Vec<Line>,
    /// The row and the column, if there is a place to type.
    pub cursor: Option<(usize, usize)>,
}

impl View {
    pub(crate) fn append(&mut self, below: Self) {
        if let Some((row, column)) = below.cursor {
            self.cursor = Some((self.lines.len() + row, column));
        }
        self.lines.extend(below.lines);
    }
}

/// What starts a list's row, and the style of its label. The mark shows without colour.
pub fn marker(is_selected: bool) -> (Line, Style) {
    let style = if is_selected { Style::CYAN.and(Style::BOLD) } else { Style::PLAIN };
    (Line::new(if is_selected { "❯ " } else { "  " }, style), style)
}

/// Moves `top` as little as will keep `selected` in view, and returns the rows in view.
pub fn scroll(top: &mut usize, selected: usize, count: usize, room: usize) -> Range<usize> {
    *top = (*top).max((selected + 1).saturating_sub(room)).min(selected);
    *top = (*top).min(count.saturating_sub(room));
    *top..count.min(top.saturating_add(room))
}
