//! Numbers the wanted lines of a text that arrives in pieces, and keeps nothing else.

use std::fmt::Write;

/// The most characters shown of one line.
const MAX_LINE_CHARS: usize = 4000;

/// Which part of a text to show. Lines and columns count from 1.
pub struct Window {
    /// The first line.
    pub first: usize,
    /// The most lines.
    pub lines: usize,
    /// The first character of each line.
    pub column: usize,
    /// The most bytes.
    pub bytes: usize,
}

/// A page in the making.
pub struct Page {
    /// The numbered lines.
    pub text: String,
    /// How many there are.
    pub shown: usize,
    /// How many lines have ended, shown or not.
    pub ended: usize,
    window: Window,
    separator: char,
    is_full: bool,
    line: Line,
}

#[derive(Default)]
struct Line {
    kept: String,
    chars: usize,
    ends_in_cr: bool,
    has_begun: bool,
}

impl Page {
    /// An empty page, for lines that end in `separator`.
    pub fn new(window: Window, separator: char) -> Self {
        let (text, line) = Default::default();
        Self { text, shown: 0, ended: 0, window, separator, is_full: false, line }
    }

    /// Whether more text could only add to the count of lines.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// Takes the next piece of the text.
    pub fn push(&mut self, mut piece: &str) {
        while !piece.is_empty() {
            let end = memchr::memchr(self.separator as u8, piece.as_bytes());
            self.line.has_begun = true;
            if self.is_wanted() {
                self.line.push(&piece[..end.unwrap_or(piece.len())], self.window.column);
            }
            let Some(end) = end else { return };
            self.end_line();
            piece = &piece[end + 1..];
        }
    }

    /// Says that the text is over.
    pub fn finish(&mut self) {
        if self.line.has_begun {
            self.end_line();
        }
    }

    fn is_wanted(&self) -> bool {
        !self.is_full && self.ended + 1 >= self.window.first
    }

    fn end_line(&mut self) {
        let (line, is_wanted) = (std::mem::take(&mut self.line), self.is_wanted());
        self.ended += 1;
        if !is_wanted {
            return;
        }
        let before = self.text.len();
        let chars = line.chars - usize::from(line.ends_in_cr);
        let next_column = self.window.column.saturating_add(MAX_LINE_CHARS);
        let _ = write!(self.text, "{}\t", self.ended);
        // The mark also shows that what follows may be the end of a secret.
        if self.window.column > 1 && chars >= self.window.column {
            self.text.push('…');
        }
        if chars < next_column {
            self.text.push_str(line.kept.strip_suffix('\r').unwrap_or(&line.kept));
        } else {
            let note =
                format!("line cut: it has {chars} characters; go on with column={next_column}");
            let _ = write!(self.text, "{}… [{note}]", line.kept);
        }
        self.text.push('\n');
        if self.text.len() > self.window.bytes && self.shown > 0 {
            self.text.truncate(before);
            self.is_full = true;
        } else {
            self.shown += 1;
            self.is_full = self.shown == self.window.lines;
        }
    }
}

impl Line {
    fn push(&mut self, part: &str, column: usize) {
        if part.is_empty() {
            return;
        }
        let skip = (column - 1).saturating_sub(self.chars);
        let room = MAX_LINE_CHARS.saturating_sub(self.chars.saturating_sub(column - 1));
        if skip == 0 && part.len() <= room {
            self.kept.push_str(part);
        } else {
            self.kept.extend(part.chars().skip(skip).take(room));
        }
        self.chars += part.chars().count();
        self.ends_in_cr = part.ends_with('\r');
    }
}
