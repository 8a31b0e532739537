//! The terminal itself: its modes, its keys and its screen.

mod canvas;
mod editor;
mod keyboard;
mod modes;
mod rescue;
mod stray;

use std::io;

use harness_sdk::prelude::*;
use harness_styled::Line;
use rustix::process::{Signal, kill_current_process_group};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGWINCH};
use signal_hook::iterator::{Handle, Signals};

use canvas::Canvas;
pub use canvas::{Frame, Size};
use keyboard::Keyboard;
use modes::Raw;
use stray::Strays;

use crate::mail::{News, Post};

/// Dropping it leaves the terminal as it was found.
pub struct Device {
    canvas: Canvas,
    /// Absent while another program has the terminal.
    held: Option<(Keyboard, Raw)>,
    strays: Strays,
    signals: Handle,
    post: Post,
}

impl Device {
    pub fn open(post: Post) -> io::Result<Self> {
        let (signals, strays) = (watch_signals(post.clone())?, Strays::catch(post.clone())?);
        let mut device = Self { canvas: Canvas::new(), held: None, strays, signals, post };
        device.hold()?;
        Ok(device)
    }

    pub fn size(&self) -> Size {
        self.canvas.size()
    }

    /// Adds `settled` to the scrollback, and shows `frame` below it.
    pub fn draw(&mut self, settled: &[Line], frame: &Frame) {
        modes::write(&self.canvas.draw(settled, frame));
    }

    pub fn resize(&mut self) {
        modes::write(&self.canvas.resize());
    }

    pub fn clear(&mut self) {
        modes::write(&self.canvas.clear_screen());
    }

    /// Rings, and where the terminal can, has the desktop show `text`, which must be our own.
    pub fn ring(&self, text: &str) {
        let program = std::env::var("TERM_PROGRAM").unwrap_or_default();
        if matches!(&*program, "iTerm.app" | "WezTerm" | "ghostty") {
            modes::write(&format!("\x1b]9;{text}\x1b\\"));
        }
        modes::write("\x07");
    }

    /// Returns once the shell has brought the job back.
    pub fn suspend(&mut self) -> io::Result<()> {
        self.release();
        let stopped = kill_current_process_group(Signal::TSTP);
        self.hold().and(Ok(stopped?))
    }

    /// After a stop that we did not ask for, the shell has set its own modes.
    pub fn resume(&mut self) -> io::Result<()> {
        if self.held.as_ref().is_some_and(|(_, raw)| raw.is_in_force()) {
            return Ok(());
        }
        self.held = None;
        self.hold()
    }

    /// Lets the person change `text` in their own editor.
    pub fn edit(&mut self, text: &str) -> Result<String> {
        let stderr = self.strays.original()?;
        // Ctrl-C is a signal from the moment that raw mode ends until it is back.
        rescue::ignoring_interrupts(|| {
            self.release();
            let edited = editor::edit(text, stderr);
            self.hold()?;
            edited
        })
    }

    fn hold(&mut self) -> io::Result<()> {
        let raw = Raw::enter()?;
        self.held = Some((Keyboard::listen(self.post.clone())?, raw));
        self.canvas = Canvas::new();
        Ok(())
    }

    fn release(&mut self) {
        modes::write(&self.canvas.erase());
        self.held = None;
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.release();
        self.signals.close();
    }
}

fn watch_signals(post: Post) -> io::Result<Handle> {
    let mut signals = Signals::new([SIGWINCH, SIGCONT, SIGHUP])?;
    let handle = signals.handle();
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        for signal in &mut signals {
            let _ = post.unbounded_send(match signal {
                SIGWINCH => News::Resized,
                SIGCONT => News::Continued,
                _ => News::HungUp,
            });
        }
    })?;
    Ok(handle)
}
