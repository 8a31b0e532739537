//! Markdown, rendered as it arrives.
//!
//! A line that has been printed cannot be changed, so blocks are recognised a line at a time, and
//! only what is within a line goes to a CommonMark parser. Long lines are cut at places that the
//! text alone decides, so the result does not depend on how the text arrived.

mod blocks;
mod inline;
mod markers;
mod nesting;
mod table;

use blocks::{Blocks, Ending};

use crate::line::Line;

/// A line this long is cut at the next space outside inline markup.
const CUT_BYTES: usize = 160;
/// A line this long is cut at the next space.
const IMPATIENT_CUT_BYTES: usize = 2048;
/// A line this long is cut anywhere.
const FORCED_CUT_BYTES: usize = 4096;
const MAX_TAIL_LINES: usize = 16;

/// `text` rendered. All but the lines of code blocks fit `width`.
pub fn markdown(text: &str, width: usize) -> Vec<Line> {
    let mut stream = Markdown::new(width);
    let mut lines = stream.push(text);
    lines.extend(stream.finish());
    lines
}

/// Renders a stream to the same lines as [`markdown`] would the whole.
pub struct Markdown {
    blocks: Blocks,
    /// The part of the last line that `blocks` has not had.
    partial: String,
    /// How long `partial` must be before a cut is considered.
    next_cut: usize,
    tail: Option<Vec<Line>>,
}

impl Markdown {
    /// A stream for a screen of `width` columns.
    pub fn new(width: usize) -> Self {
        Self { blocks: Blocks::new(width), partial: String::new(), next_cut: CUT_BYTES, tail: None }
    }

    /// Changes the width of what has not settled.
    pub fn set_width(&mut self, width: usize) {
        self.blocks.set_width(width);
        self.tail = None;
    }

    /// Takes more text, and gives the lines that are now settled.
    pub fn push(&mut self, more: &str) -> Vec<Line> {
        self.tail = None;
        for character in more.chars() {
            if character == '\n' {
                self.hand_over(Ending::Line);
                continue;
            }
            if self.partial.len() >= self.next_cut && self.may_cut_before(character) {
                self.hand_over(Ending::Cut);
            }
            self.partial.push(character);
        }
        self.blocks.take_lines()
    }

    /// What is not settled, as it looks so far: at most its last 16 lines.
    pub fn tail(&mut self) -> Vec<Line> {
        let preview = || {
            let mut lines = self.blocks.clone().preview(&self.partial);
            lines.drain(..lines.len().saturating_sub(MAX_TAIL_LINES));
            lines
        };
        self.tail.get_or_insert_with(preview).clone()
    }

    /// The lines that remain.
    pub fn finish(mut self) -> Vec<Line> {
        if !self.partial.is_empty() {
            self.hand_over(Ending::Line);
        }
        self.blocks.finish()
    }

    fn hand_over(&mut self, ending: Ending) {
        self.blocks.add(&self.partial, ending);
        let owes_space = ending == Ending::Cut && self.partial.ends_with(' ');
        self.partial.replace_range(.., if owes_space { " " } else { "" });
        self.next_cut = CUT_BYTES;
    }

    fn may_cut_before(&mut self, next: char) -> bool {
        let text = self.partial.as_str();
        let is_ideograph = |character: char| character >= '\u{2e80}' && character.is_alphabetic();
        let is_forced = text.len() >= FORCED_CUT_BYTES;
        let is_between_words = (next == ' ' && !text.ends_with(' '))
            || (is_ideograph(next) && text.ends_with(is_ideograph));
        if !is_between_words && !is_forced {
            return false;
        }
        if self.blocks.is_code(text) {
            self.next_cut = usize::MAX;
            return false;
        }
        // Each look costs the whole length, so looks grow rarer.
        self.next_cut = text.len() + text.len() / 16;
        is_forced
            || (!self.blocks.may_be_row(text)
                && (text.len() >= IMPATIENT_CUT_BYTES || markers::unclosed(text).is_empty()))
    }
}
