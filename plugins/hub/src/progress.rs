//! Tells the person how long work stands: through the session, or with none on standard error.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use harness_sdk::command::printable;
use harness_sdk::prelude::*;
use harness_seams::session::Session;
use harness_seams::session::events::Notice;

/// Also before the first, so that short work shows no bar.
const PAUSE: Duration = Duration::from_millis(250);

/// A bar.
pub struct Progress {
    cx: Context,
    text: String,
    done: u64,
    total: u64,
    last: Instant,
    /// It is on standard error, and must be wiped.
    is_drawn: bool,
}

impl Progress {
    /// It shows nothing yet.
    pub fn new(cx: &Context, text: String, total: u64) -> Self {
        Self { cx: cx.clone(), text, done: 0, total, last: Instant::now(), is_drawn: false }
    }

    /// So much more of the total is done.
    pub async fn advance(&mut self, more: u64) {
        self.done = self.total.min(self.done + more);
        if self.last.elapsed() < PAUSE || self.done == self.total {
            return;
        }
        self.last = Instant::now();
        let notice =
            Notice::new(&self.text).percent((self.done as f64 / self.total as f64 * 100.0) as u8);
        if self.cx.service::<Session>().notify(&notice).await.is_err() && io::stderr().is_terminal()
        {
            self.is_drawn = true;
            let _ = write!(io::stderr(), "\r{}\x1b[K", notice.bar().unwrap_or_default());
        }
    }

    /// The same, on a thread that may block.
    pub fn advance_blocking(&mut self, more: u64) {
        pollster::block_on(self.advance(more));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_drawn {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}

pub(crate) async fn tell(cx: &Context, line: &str) {
    if cx.service::<Session>().notify(&Notice::new(line)).await.is_err() {
        let _ = writeln!(io::stderr(), "{}", printable(line));
    }
}
