//! The readline keys, on one buffer.

use std::mem;
use std::ops::Range;

use harness_styled::{Line, Style};

use crate::buffer::Buffer;
use crate::input::Key;
use crate::layout::{Layout, row_of};
use crate::text::Text;
use crate::view::{View, scroll};

/// A paste with more lines or characters than these is folded.
const PASTE_LINES: usize = 10;
const PASTE_CHARACTERS: usize = 1000;
/// The prompt is left out unless the text would still have this many columns.
const NARROWEST: usize = 3;
const PAGE: isize = 10;

/// What the last key did, for the keys that continue one another.
#[derive(Clone, Copy, Default, PartialEq)]
enum Run {
    #[default]
    None,
    Typing,
    Erasing,
    Killing,
    /// Moving up or down, aiming for this column.
    Vertical(usize),
}

#[derive(Default)]
pub struct Editor {
    buffer: Buffer,
    is_secret: bool,
    killed: Text,
    run: Run,
    /// The columns for text when it was last drawn.
    columns: Option<usize>,
    /// The offset of the first row that was drawn.
    top: usize,
}

impl Editor {
    pub fn secret() -> Self {
        Self { is_secret: true, ..Self::default() }
    }

    pub fn is_secret(&self) -> bool {
        self.is_secret
    }

    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    pub fn buffer_mut(&mut self) -> &mut Buffer {
        self.run = Run::None;
        &mut self.buffer
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.text().shown().is_empty()
    }

    pub fn text(&self) -> String {
        self.buffer.text().expanded()
    }

    /// Whether `key` is one that it knows.
    pub fn press(&mut self, key: Key) -> bool {
        let last = mem::take(&mut self.run);
        let buffer = &self.buffer;
        let cursor = buffer.cursor();
        let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
        match key {
            Key::Newline if self.is_secret => {}
            Key::Newline => self.insert(&Text::new("\n")),
            Key::Char(character) => self.type_in(character, last),

            Key::Left | Key::Ctrl('b') => self.buffer.move_to(buffer.left()),
            Key::Right | Key::Ctrl('f') => self.buffer.move_to(buffer.right()),
            Key::WordLeft | Key::Alt('b') => self.buffer.move_to(buffer.word_start(is_in_word)),
            Key::WordRight | Key::Alt('f') => self.buffer.move_to(buffer.word_end(is_in_word)),
            Key::Home | Key::Ctrl('a') => self.buffer.move_to(buffer.line_start()),
            Key::End | Key::Ctrl('e') => self.buffer.move_to(buffer.line_end()),
            Key::Alt('<') => self.buffer.move_to(0),
            Key::Alt('>') => self.buffer.move_to(usize::MAX),
            Key::PageUp | Key::PageDown => {
                self.run = last;
                self.move_by_rows(if key == Key::PageUp { -PAGE } else { PAGE });
            }

            Key::Backspace | Key::Ctrl('h') => self.erase(buffer.left()..cursor, last),
            Key::Delete | Key::Ctrl('d') => self.erase(cursor..buffer.right(), last),
            // At a line's edge these take the line break.
            Key::Ctrl('k') => self.kill(cursor..buffer.line_end().max(buffer.right()), last),
            Key::Ctrl('u') => self.kill(buffer.line_start().min(buffer.left())..cursor, last),
            Key::Ctrl('w') => self.kill(buffer.word_start(|c| !c.is_whitespace())..cursor, last),
            Key::AltBackspace => self.kill(buffer.word_start(is_in_word)..cursor, last),
            Key::Alt('d') => self.kill(cursor..buffer.word_end(is_in_word), last),
            Key::Ctrl('y') => self.insert(&self.killed.clone()),
            Key::Ctrl('_') => self.buffer.undo(),
            _ => return false,
        }
        true
    }

    pub fn paste(&mut self, text: &str) {
        let is_long = text.chars().nth(PASTE_CHARACTERS).is_some()
            || Text::new(text).shown().lines().nth(PASTE_LINES).is_some();
        self.insert(&match is_long {
            // A copied key often brings its line end along, and dots would hide that.
            _ if self.is_secret => Text::new(&text.replace(char::is_control, "")),
            true => Text::folded(text),
            false => Text::new(text),
        });
    }

    /// Replaces from `start` to the cursor, as one undo step.
    pub fn replace_from(&mut self, start: usize, new: &Text) {
        let buffer = self.buffer_mut();
        buffer.remember();
        buffer.splice(start..buffer.cursor(), new);
    }

    /// Whether there was a row to move to.
    pub fn move_by_rows(&mut self, step: isize) -> bool {
        let cursor = self.buffer.cursor();
        let rows = self.layout().around(cursor, step.unsigned_abs());
        let from = row_of(&rows, cursor);
        let to = from.saturating_add_signed(step).min(rows.len() - 1);
        if to == from {
            return false;
        }
        let column = match self.run {
            Run::Vertical(column) => column,
            _ => rows[from].column_of(cursor),
        };
        self.buffer.move_to(rows[to].offset_at(column));
        self.run = Run::Vertical(column);
        true
    }

    pub fn view(&mut self, prompt: &Line, width: usize, max_rows: usize, hint: &str) -> View {
        let margin = if width >= prompt.width() + NARROWEST { prompt.width() } else { 0 };
        self.columns = Some(width - margin);
        let cursor = self.buffer.cursor();
        let rows = self.layout().around(cursor, max_rows);
        let (mut top, at) = (row_of(&rows, self.top), row_of(&rows, cursor));
        let visible = scroll(&mut top, at, rows.len(), max_rows);
        let lines = visible.clone().map(|index| {
            let lead = |sign: &str| Line::new(&format!("{sign:margin$}"), Style::DIM);
            let line = rows[index].draw(match index {
                _ if margin == 0 => Line::default(),
                _ if rows[index].start() == 0 => prompt.clone(),
                _ if index == top => lead("↑"),
                _ if index + 1 == visible.end && visible.end < rows.len() => lead("↓"),
                _ => lead(""),
            });
            line.with(if self.is_empty() { hint } else { "" }, Style::DIM).clip(width)
        });
        let cursor = Some((at - top, (margin + rows[at].column_of(cursor)).min(width - 1)));
        let view = View { lines: lines.collect(), cursor };
        self.top = rows[top].start();
        view
    }

    fn layout(&self) -> Layout<'_> {
        let columns = self.columns.unwrap_or(usize::MAX);
        Layout { text: self.buffer.text(), columns, is_secret: self.is_secret }
    }

    fn insert(&mut self, text: &Text) {
        if !text.shown().is_empty() {
            self.replace_from(self.buffer.cursor(), text);
        }
    }

    /// Each word is an undo step.
    fn type_in(&mut self, character: char, last: Run) {
        let starts_word = character != ' ' && self.buffer.before().ends_with(' ');
        if last != Run::Typing || starts_word {
            self.buffer.remember();
        }
        let cursor = self.buffer.cursor();
        self.buffer.splice(cursor..cursor, &Text::new(character.encode_utf8(&mut [0; 4])));
        self.run = Run::Typing;
    }

    fn erase(&mut self, range: Range<usize>, last: Run) {
        if range.is_empty() {
            return;
        }
        if last != Run::Erasing {
            self.buffer.remember();
        }
        self.buffer.splice(range, &Text::default());
        self.run = Run::Erasing;
    }

    /// Kills in a row are yanked as one.
    fn kill(&mut self, range: Range<usize>, last: Run) {
        if range.is_empty() {
            return;
        }
        let is_backward = range.start < self.buffer.cursor();
        self.buffer.remember();
        let killed = self.buffer.splice(range, &Text::default());
        if last != Run::Killing {
            self.killed = Text::default();
        }
        if !self.is_secret {
            let at = if is_backward { 0 } else { self.killed.shown().len() };
            self.killed.splice(at..at, &killed);
        }
        self.run = Run::Killing;
    }
}
