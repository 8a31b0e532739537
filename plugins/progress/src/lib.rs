//! Tells the person how long work stands: through the session, or with none on standard error.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use harness_sdk::command::remark;
use harness_sdk::futures::lock::Mutex;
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
    began: Instant,
    last: Instant,
    /// It is on standard error, and must be wiped.
    is_drawn: bool,
}

impl Progress {
    /// It shows nothing yet.
    pub fn new(cx: &Context, text: String, total: u64) -> Self {
        let began = Instant::now();
        Self { cx: cx.clone(), text, done: 0, total, began, last: began, is_drawn: false }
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

    fn wipe(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }

    /// The same, on a thread that may block.
    pub fn advance_blocking(&mut self, more: u64) {
        pollster::block_on(self.advance(more));
    }
}

/// A bar that a service moves, through one handler for each part of the work. Where standard error is no
/// terminal, each tenth gets a line.
#[derive(Clone)]
pub struct Shares(Arc<Mutex<Progress>>);

impl Shares {
    /// It shows nothing yet.
    pub fn new(cx: &Context, text: String, total: u64) -> Self {
        Self(Arc::new(Mutex::new(Progress::new(cx, text, total))))
    }

    /// Takes the share that is done of the next `size` units.
    pub async fn part(&self, size: u64) -> Handler<f32, ()> {
        let (bar, own) = (self.0.lock().await, self.clone());
        let start = bar.done;
        bar.cx.handler(move |_, share: f32| {
            own.clone().reach(start + (size as f64 * f64::from(share)) as u64)
        })
    }

    async fn reach(self, done: u64) -> Result<()> {
        let mut bar = self.0.lock().await;
        let tenths = |done: u64| done * 10 / bar.total.max(1);
        let now = tenths(done);
        if now > tenths(bar.done)
            && now < 10
            && bar.began.elapsed() > PAUSE
            && !io::stderr().is_terminal()
        {
            remark(&format!("{}: {now}0%", bar.text));
        }
        let more = done.saturating_sub(bar.done);
        bar.advance(more).await;
        Ok(())
    }

    /// Wipes the bar, so that a line can be written. It returns when it next moves.
    pub async fn wipe(&self) {
        self.0.lock().await.wipe();
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.wipe();
    }
}

/// Says one line, by the same way.
pub async fn tell(cx: &Context, line: &str) {
    if cx.service::<Session>().notify(&Notice::new(line)).await.is_err() {
        remark(line);
    }
}
