//! Turns frames into the fewest escape sequences. Only the rows at the bottom are ever redrawn:
//! what is above them belongs to the terminal's scrollback.

use std::fmt::Write;

use harness_styled::Line;

/// Erases this row and all below. The step right keeps tmux from taking it for a cleared screen,
/// which it would copy to its history.
const ERASE_DOWN: &str = "\r\x1b[2K\x1b[C\x1b[J\r";

#[derive(Clone, Copy, PartialEq)]
pub struct Size {
    pub columns: usize,
    pub rows: usize,
}

/// What can still change. It fits the screen.
#[derive(Clone, Default, PartialEq)]
pub struct Frame {
    pub lines: Vec<Line>,
    /// Row and column.
    pub cursor: Option<(usize, usize)>,
}

pub struct Canvas {
    size: Size,
    with_colour: bool,
    shown: Frame,
    /// Where the terminal's cursor is, counted from the frame's first row.
    at: (usize, usize),
}

impl Canvas {
    pub fn new() -> Self {
        let with_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self { size: measure(), with_colour, shown: Frame::default(), at: (0, 0) }
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn draw(&mut self, settled: &[Line], frame: &Frame) -> String {
        if settled.is_empty() && *frame == self.shown {
            return String::new();
        }
        let mut out = String::from("\x1b[?2026h\x1b[?25l");
        if !settled.is_empty() {
            out += &self.erase();
        }
        for line in settled {
            line.paint(&mut out, self.with_colour);
            out += "\r\n";
        }
        // A terminal that gives some emoji another width must not be able to shift the rows.
        out += "\x1b[?7l";
        for (row, line) in frame.lines.iter().enumerate() {
            if self.shown.lines.get(row) != Some(line) {
                self.go_to(&mut out, (row, 0));
                out += "\x1b[2K";
                line.paint(&mut out, self.with_colour);
            }
        }
        if frame.lines.len() < self.shown.lines.len() {
            self.go_to(&mut out, (frame.lines.len(), 0));
            out += ERASE_DOWN;
        }
        self.go_to(&mut out, frame.cursor.unwrap_or((frame.lines.len().saturating_sub(1), 0)));
        self.shown = frame.clone();
        out + if frame.cursor.is_some() { "\x1b[?25h" } else { "" } + "\x1b[?7h\x1b[?2026l"
    }

    pub fn erase(&mut self) -> String {
        let mut out = String::new();
        self.go_to(&mut out, (0, 0));
        self.shown = Frame::default();
        out + ERASE_DOWN
    }

    pub fn clear_screen(&mut self) -> String {
        self.erase() + "\x1b[H\x1b[2J"
    }

    /// Erases the frame, which the terminal may have wrapped anew.
    pub fn resize(&mut self) -> String {
        let before = std::mem::replace(&mut self.size, measure());
        if before == self.size {
            return String::new();
        }
        if rewraps() {
            let (above, columns) = (self.shown.lines.iter().take(self.at.0), self.size.columns);
            let own = self.shown.lines.get(self.at.0).map_or(1, |line| line.fold(columns).len());
            let rows: usize = above.map(|line| line.fold(columns).len()).sum();
            self.at.0 = rows + (self.at.1 / columns).min(own - 1);
        }
        self.erase()
    }

    /// A line feed goes down, since it also makes room at the bottom.
    fn go_to(&mut self, out: &mut String, (row, column): (usize, usize)) {
        out.push('\r');
        out.push_str(&"\n".repeat(row.saturating_sub(self.at.0)));
        if row < self.at.0 {
            let _ = write!(out, "\x1b[{}A", self.at.0 - row);
        }
        if column > 0 {
            let _ = write!(out, "\x1b[{column}C");
        }
        self.at = (row, column);
    }
}

/// A terminal that gives no size, as a serial line, is taken for the usual one.
fn measure() -> Size {
    match rustix::termios::tcgetwinsize(std::io::stdout()) {
        Ok(size) if size.ws_col > 0 && size.ws_row > 0 => {
            Size { columns: size.ws_col.into(), rows: size.ws_row.into() }
        }
        _ => Size { columns: 80, rows: 24 },
    }
}

/// Whether the terminal wraps long rows anew when it narrows. All but a few cut them off.
fn rewraps() -> bool {
    let term = std::env::var("TERM").unwrap_or_default();
    let is_xterm = std::env::var_os("XTERM_VERSION").is_some() && term.starts_with("xterm");
    !(is_xterm || term == "linux" || term.starts_with("vt") || term.starts_with("st-"))
}
