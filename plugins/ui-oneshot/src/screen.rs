//! Runs a view on a thread that may block, so that a reader who stalls never stalls the turn.

use std::io::{self, ErrorKind};
use std::time::Duration;

use harness_sdk::Canceller;
use harness_sdk::prelude::*;
use harness_seams::agent::Outcome;
use parking_lot::Mutex;

/// Shows a turn: as text, or as JSON Lines.
pub trait View: Send {
    /// The session is open.
    fn begin(&mut self, session: &str) -> io::Result<()>;
    /// Each line is one JSON event.
    fn show(&mut self, lines: &[Blob]) -> io::Result<()>;
    /// Updates what changes with time, and says when to do that again.
    fn tick(&mut self) -> Option<Duration> {
        None
    }
    fn end(&mut self, ending: &Ending) -> io::Result<()>;
}

pub struct Ending {
    /// Absent if the turn could not begin.
    pub session: Option<String>,
    pub outcome: Outcome,
    /// The command ends with this turn.
    pub is_last: bool,
    /// It was a workflow's run, whose error says how to go on.
    pub is_workflow: bool,
}

pub struct Screen {
    cx: Context,
    state: Arc<Mutex<State>>,
}

struct State {
    view: Box<dyn View>,
    canceller: Canceller,
    broken: Option<io::Error>,
}

impl State {
    /// Once a write has failed nobody is reading, and the turn is cancelled.
    fn draw(&mut self, draw: impl FnOnce(&mut dyn View) -> io::Result<()>) {
        if self.broken.is_none() {
            self.broken = draw(&mut *self.view).inspect_err(|_| self.canceller.cancel()).err();
        }
    }
}

impl Screen {
    pub fn new(cx: &Context, view: Box<dyn View>, canceller: Canceller) -> Self {
        Self {
            cx: cx.clone(),
            state: Arc::new(Mutex::new(State { view, canceller, broken: None })),
        }
    }

    pub fn begin(&self, session: &str) {
        self.state.lock().draw(|view| view.begin(session));
    }

    /// Gives the time until the view's next tick, if it wants one.
    pub async fn show(&self, lines: Blobs) -> Option<Duration> {
        let state = self.state.clone();
        let shown = self.cx.blocking(move || {
            let mut state = state.lock();
            state.draw(|view| view.show(&lines));
            Ok(state.view.tick())
        });
        shown.await.ok().flatten()
    }

    pub async fn end(self, ending: Ending) -> Result<()> {
        let ended = self.cx.blocking(move || {
            let mut state = self.state.lock();
            state.draw(|view| view.end(&ending));
            Ok(state.broken.take().filter(|error| error.kind() != ErrorKind::BrokenPipe))
        });
        ended.await?.map_or(Ok(()), |error| {
            Err(Error::from(error).context("cannot write to standard output"))
        })
    }
}
