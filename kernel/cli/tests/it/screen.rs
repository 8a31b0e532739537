//! The full terminal on a pseudo-terminal, and what an emulator makes of its output.

use std::num::NonZeroU16;
use std::process::Command;

use harness_testkit::ModelServer;
use rustix::termios::{LocalModes, tcgetattr};

use crate::pty::{Terminal, resize};
use crate::support::Project;

pub const IDLE: &str = "Ask anything";
pub const ESC: &str = "\x1b[27u";
pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";
pub const LEFT: &str = "\x1b[D";

pub struct Screen {
    pub terminal: Terminal,
    emulator: vt100::Parser,
    /// How many bytes the emulator has had. It gets whole frames only.
    fed: usize,
}

impl Screen {
    /// At 80 by 24, once it is ready.
    pub fn open(project: &Project, server: &ModelServer, arguments: &[&str]) -> Self {
        let mut command = project.harness(server);
        command.args(arguments);
        let mut screen = Self::start(command, (80, 24));
        screen.wait_for("sandbox ");
        screen
    }

    pub fn start(mut command: Command, (columns, rows): (u16, u16)) -> Self {
        // The emulator cuts rows when it narrows, as xterm does.
        command.env("TERM", "xterm-256color").env("XTERM_VERSION", "XTerm(390)");
        let terminal = Terminal::sized(command, (columns, rows), |_| {});
        let emulator = vt100::Parser::new(cells(rows), cells(columns), 10_000);
        Self { terminal, emulator, fed: 0 }
    }

    pub fn press(&mut self, keys: &str) {
        self.terminal.press(keys);
    }

    /// Types a line, and presses Enter once it shows.
    #[track_caller]
    pub fn say(&mut self, line: &str) {
        self.write(line);
        self.press("\r");
        self.wait_until("an empty composer", |screen| !screen.cursor_row().contains(line));
    }

    #[track_caller]
    pub fn write(&mut self, text: &str) {
        self.wait_until("raw mode", |screen| screen.view().bracketed_paste());
        self.press(text);
        self.wait_until(text, |screen| screen.cursor_row().contains(text));
    }

    /// Waits until `text` is on the screen or in the scrollback.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        self.wait_until(text, |screen| screen.text().contains(text));
    }

    /// The same, and then until the agent is idle.
    #[track_caller]
    pub fn settle_after(&mut self, text: &str) -> String {
        self.wait_until(text, |screen| {
            screen.text().contains(text) && screen.cursor_row().contains(IDLE)
        });
        self.text()
    }

    #[track_caller]
    pub fn wait_until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        let began = std::time::Instant::now();
        while !holds(self) {
            // A spinner never falls silent.
            let goes_on = began.elapsed().as_secs() < 60 && self.read();
            assert!(goes_on || holds(self), "{what:?} never came:\n{}", self.text());
        }
    }

    pub fn resize(&mut self, (columns, rows): (u16, u16)) {
        self.emulator.screen_mut().set_size(cells(rows), cells(columns));
        resize(&self.terminal.keyboard_and_screen, (columns, rows));
    }

    pub fn view(&self) -> &vt100::Screen {
        self.emulator.screen()
    }

    /// The scrollback and the screen, a row a line.
    pub fn text(&self) -> String {
        let mut view = self.view().clone();
        view.set_scrollback(usize::MAX);
        let mut rows = Vec::new();
        while view.scrollback() > 0 {
            let (above, height) = (view.scrollback(), usize::from(view.size().0.get()));
            rows.extend(view.rows(0, u16::MAX).take(above.min(height)));
            view.set_scrollback(above.saturating_sub(height));
        }
        rows.extend(view.rows(0, u16::MAX));
        Vec::from_iter(rows.iter().map(|row| row.trim_end())).join("\n").trim_end().into()
    }

    pub fn cursor_row(&self) -> String {
        let row = self.view().cursor_position().0;
        self.view().rows(0, u16::MAX).nth(row.into()).unwrap().trim_end().into()
    }

    /// The cell where `text` begins on the screen. What precedes it must be one column a character.
    #[track_caller]
    pub fn cell(&self, text: &str) -> &vt100::Cell {
        let mut rows = (0..).zip(self.view().rows(0, u16::MAX));
        let place = rows.find_map(|(y, row)| Some((y, row[..row.find(text)?].chars().count())));
        let (y, x) = place.unwrap_or_else(|| panic!("no {text:?} in:\n{}", self.text()));
        self.view().cell(y, x as u16).unwrap()
    }

    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.terminal.screen).into()
    }

    /// Waits for the end, asserts that the terminal is as it was, and gives what is left on it.
    #[track_caller]
    pub fn end(mut self, status: Option<i32>) -> String {
        while self.read() {}
        let modes = tcgetattr(&self.terminal.keyboard_and_screen).unwrap().local_modes;
        assert!(modes.contains(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG));
        assert!(!self.view().bracketed_paste() && !self.view().hide_cursor());
        let (raw, text) = (self.raw(), self.text());
        for (on, off) in [("\x1b[>1u", "\x1b[<u"), ("\x1b[?1004h", "\x1b[?1004l")] {
            assert_eq!(raw.matches(on).count(), raw.matches(off).count(), "{on:?}");
        }
        assert_eq!(self.terminal.run.wait().status, status, "{text}");
        text
    }

    #[track_caller]
    pub fn quit(mut self) -> String {
        self.press("\x04");
        self.end(Some(0))
    }

    fn read(&mut self) -> bool {
        let goes_on = self.terminal.read();
        let unfed = &self.terminal.screen[self.fed..];
        let last = |mark: &str| memchr::memmem::rfind(unfed, mark.as_bytes());
        let open = last("\x1b[?2026h").filter(|at| goes_on && Some(*at) > last("\x1b[?2026l"));
        let whole = &unfed[..open.unwrap_or(unfed.len())];
        self.emulator.process(whole);
        self.fed += whole.len();
        goes_on
    }
}

fn cells(count: u16) -> NonZeroU16 {
    count.try_into().unwrap()
}
