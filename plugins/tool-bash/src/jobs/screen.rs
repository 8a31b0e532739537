//! A job's terminal, read as a person would read it.

use std::num::NonZeroU16;

use harness_seams::shell::Window;
use vt100::{Callbacks, Parser};

const ROWS: NonZeroU16 = NonZeroU16::new(40).unwrap();
const COLUMNS: NonZeroU16 = NonZeroU16::new(120).unwrap();
/// Rows that may scroll off between two reads. Each takes about 4 kB.
const SCROLLBACK: usize = 1000;
/// A program that floods its terminal with questions gets no more answers at once.
const MOST_ANSWERS: usize = 256;
/// The parser holds all of an OSC string, such as a title, until its end. It holds no other kind.
const LONGEST_OSC: usize = 4096;

pub fn window() -> Window {
    Window::new(COLUMNS.get(), ROWS.get())
}

#[derive(Clone, PartialEq)]
struct Row {
    text: String,
    /// Its line goes on in the next row.
    wraps: bool,
}

pub struct Screen {
    parser: Parser<Answers>,
    /// The rows above the cursor's line at the last read.
    seen: Vec<Row>,
    within: Within,
}

/// Follows the parser into and out of OSC strings.
#[derive(Clone, Copy)]
enum Within {
    Other,
    Escape,
    /// With its length so far.
    Osc(usize),
}

impl Within {
    /// Says whether the parser is to get `byte`.
    fn admits(&mut self, byte: u8) -> bool {
        *self = match (*self, byte) {
            (_, 0x1b) => Self::Escape,
            (_, 0x18 | 0x1a) | (Self::Osc(_), 0x07) => Self::Other,
            (Self::Osc(LONGEST_OSC), _) => return false,
            (Self::Osc(length), _) => Self::Osc(length + 1),
            (Self::Escape, b']') => Self::Osc(0),
            (Self::Escape, b' '..=b'~') => Self::Other,
            (same, _) => same,
        };
        true
    }
}

impl Screen {
    pub fn new() -> Self {
        let parser = Parser::new_with_callbacks(ROWS, COLUMNS, SCROLLBACK, Answers::default());
        Self { parser, seen: Vec::new(), within: Within::Other }
    }

    /// Gives what a terminal would send back.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        for admitted in bytes.split(|byte| !self.within.admits(*byte)).filter(|it| !it.is_empty()) {
            self.parser.process(admitted);
        }
        std::mem::take(&mut self.parser.callbacks_mut().0)
    }

    /// Whether a program has taken over the whole screen.
    pub fn is_full(&self) -> bool {
        self.parser.screen().alternate_screen()
    }

    /// Whether it looks like waiting for keys: the cursor is after a prompt, or in a drawn screen.
    pub fn is_at_prompt(&self) -> bool {
        let screen = self.parser.screen();
        screen.cursor_position().1 > 0 || self.is_full()
    }

    /// `keys` as this terminal would send them in its present mode.
    pub fn encode(&self, keys: &str) -> String {
        let mut keys = keys.replace("\r\n", "\r").replace('\n', "\r");
        if self.parser.screen().application_cursor() {
            for arrow in ['A', 'B', 'C', 'D', 'H', 'F'] {
                keys = keys.replace(&format!("\x1b[{arrow}"), &format!("\x1bO{arrow}"));
            }
        }
        keys
    }

    /// A full screen whole; otherwise everything from the first line that is new or redrawn.
    pub fn unread(&mut self) -> String {
        let is_full = self.is_full();
        let screen = self.parser.screen_mut();
        let scrolled = screen.scrollback_len();
        let mut all = Vec::new();
        for back in (1..=scrolled).rev().step_by(ROWS.get().into()) {
            screen.set_scrollback(back);
            all.extend(rows(screen).take(back));
        }
        screen.set_scrollback(0);
        all.extend(rows(screen));
        let (row, column) = screen.cursor_position();
        let same = all.iter().zip(&self.seen).take_while(|(now, then)| now == then).count();
        let known = if is_full { 0 } else { line_start(&all, same) };

        let mut text = String::new();
        if scrolled >= SCROLLBACK {
            text += "[... earlier lines left out ...]\n";
        }
        for Row { text: line, wraps } in &all[known..] {
            text.extend(if *wraps { [line, ""] } else { [line.trim_end(), "\n"] });
        }
        text.truncate(text.trim_end().len());
        if is_full {
            let (row, column) = (row + 1, column + 1);
            text += &format!("\n[The whole screen. Cursor: row {row}, column {column}.]");
        }
        text
    }

    pub fn mark_read(&mut self) {
        if !self.is_full() {
            let screen = self.parser.screen_mut();
            screen.clear_scrollback();
            self.seen = rows(screen).collect();
            self.seen.truncate(line_start(&self.seen, screen.cursor_position().0.into()));
        }
    }
}

fn rows(screen: &vt100::Screen) -> impl Iterator<Item = Row> {
    let texts = (0..).zip(screen.rows(0, COLUMNS.get()));
    texts.map(|(row, text)| Row { text, wraps: screen.row_wrapped(row) })
}

/// The first row of the line that has row `at`. Lines are given whole, so that masks match.
fn line_start(rows: &[Row], at: usize) -> usize {
    at - rows[..at].iter().rev().take_while(|row| row.wraps).count()
}

/// Some programs wait for ever for these. None repeats any text of the program's.
#[derive(Default)]
struct Answers(String);

impl Callbacks for Answers {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        parameters: &[&[u16]],
        action: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (prefix, parameters, action) {
            _ if self.0.len() > MOST_ANSWERS => {}
            (None, [[6]], 'n') => self.0 += &format!("\x1b[{};{}R", row + 1, column + 1),
            (None, [] | [[0]], 'c') => self.0 += "\x1b[?1;2c",
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(screen: &mut Screen, output: &str) -> String {
        screen.push(output.replace('\n', "\r\n").as_bytes());
        let text = screen.unread();
        screen.mark_read();
        text
    }

    #[test]
    fn each_read_begins_at_the_first_line_that_changed() {
        let screen = &mut Screen::new();
        assert_eq!(read(screen, "Python\n>>> "), "Python\n>>>");
        assert_eq!(read(screen, "1+1\n2\n>>> "), ">>> 1+1\n2\n>>>");
        let many: String = (0..333).map(|number| format!("{number}\n")).collect();
        assert_eq!(read(screen, &format!("\n{many}")), format!(">>>\n{}", many.trim_end()));
        assert_eq!(read(screen, ""), "");
        assert_eq!(read(screen, "pick\n> a\n  b\n"), "pick\n> a\n  b");
        assert_eq!(read(screen, "\x1b[2A  a\n> b\n"), "  a\n> b");
        let long = "x漢".repeat(100);
        assert_eq!(read(screen, &long), long);
        assert_eq!(read(screen, "!\n"), long + "!");
        assert!(read(screen, &"y\n".repeat(2000)).starts_with("[... earlier lines left out"));
    }

    #[test]
    fn a_full_screen_is_given_whole_and_then_is_gone() {
        let screen = &mut Screen::new();
        read(screen, "old\n$ ");
        let drawn = read(screen, "vi\n\x1b[?1049h\x1b[?1h\x1b[2;3Htext");
        assert_eq!(drawn, "\n  text\n[The whole screen. Cursor: row 2, column 7.]");
        assert_eq!(screen.push(b"\x1b[6n"), "\x1b[2;7R");
        assert_eq!(screen.encode("\x1b[A\n"), "\x1bOA\r");
        assert_eq!(read(screen, "\x1b[?1049l$ "), "$ vi\n$");
    }

    #[test]
    fn a_long_string_is_cut_and_what_follows_it_is_shown() {
        let long = "x".repeat(100_000);
        for start in ["\x1b]0;", "\x1b\0\x7f]", "\x1bPq\x1b]"] {
            let mut within = Within::Other;
            let admitted = start.bytes().chain(long.bytes()).filter(|it| within.admits(*it));
            assert!(admitted.count() <= LONGEST_OSC + start.len());
        }
        for (start, end) in [("]0;", "\x07"), ("]", "\x1b\\"), ("Pq", "\x1b\\"), ("_", "\x18")] {
            let screen = &mut Screen::new();
            assert_eq!(read(screen, &format!("\x1b{start}{long}")), "");
            assert_eq!(read(screen, &format!("{long}{end}after")), "after");
        }
    }

    #[test]
    fn any_bytes_give_plain_text() {
        let mut random = fastrand::Rng::with_seed(1);
        let parts = "\x1b[ \x1b[ \x1b[?1049h \x1b[?1049l \x1bM \x1bc \x1b] ; 0 1 39 119 999 \
                     A B C D H J K L M P @ r X m 漢 \u{301} 🙂 x \r \n \x08 \x07 \t \u{9b}";
        let parts: Vec<_> = parts.split(' ').collect();
        let screen = &mut Screen::new();
        for _ in 0..100 {
            let output: String = (0..200).map(|_| parts[random.usize(..parts.len())]).collect();
            assert!(!read(screen, &output).contains(|it: char| it.is_control() && it != '\n'));
        }
    }
}
