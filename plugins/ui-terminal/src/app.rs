//! The state of the screen, and the loop that keeps it drawn.

mod asking;
mod hearing;
mod keys;
mod layout;

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender};
use harness_composer::{Completing, Composer, History};
use harness_sdk::prelude::*;
use harness_seams::approval::Pending;
use harness_seams::scope::{HOME, ScopeExt, WORLD};
use harness_styled::{Line, Style};
use xxhash_rust::xxh3::xxh3_64;

use crate::device::{Device, Frame};
use crate::dialog::{Dialog, QuestionForm};
use crate::mail::{News, Post, Waiting, Wish};
use crate::status::Status;
use crate::transcript::{Block, Transcript};
use crate::{Bell, Config};

/// Between two frames, unless a key was pressed.
const FRAME: Duration = Duration::from_millis(16);
const INTERRUPTED: u8 = 130;

struct Busy {
    is_turn: bool,
    since: Instant,
    is_cancelled: bool,
}

pub struct App {
    cx: Context,
    device: Device,
    wishes: UnboundedSender<Wish>,
    session: String,
    transcript: Transcript,
    composer: Composer,
    /// What candidates were last asked for, and whether a longer query could find more.
    completing: Option<((Completing, String), bool)>,
    status: Status,
    busy: Option<Busy>,
    waiting: Vec<Waiting>,
    dialog: Option<Dialog>,
    approvals: Vec<Pending>,
    /// Those of `approvals` that have had their answer.
    decided: HashSet<String>,
    questions: VecDeque<QuestionForm>,
    /// Kept until its turn has been cancelled, which would go on if it heard of the dismissal first.
    dismissed: Option<Dialog>,
    /// It stands in for the status line until the next key.
    hint: Option<&'static str>,
    last_key: Instant,
    /// Unknown until the terminal reports it.
    has_focus: Option<bool>,
    bell: Bell,
    /// The exit status, once the driver has been told to end.
    leaving: Option<u8>,
    /// The same, once there is no more to wait for.
    exit: Option<u8>,
}

impl App {
    pub fn open(
        cx: &Context,
        config: &Config,
        scope: &Scope,
        wishes: UnboundedSender<Wish>,
        post: Post,
    ) -> Result<Self> {
        let place = place(scope)?;
        let history = if config.history { history(cx, &place) } else { History::in_memory() };
        let device = Device::open(post).map_err(|error| {
            Error::from(error)
                .context("cannot take over the terminal")
                .remedy("`--lines` does without")
        })?;
        let mut transcript = Transcript::new(device.size().columns, config.unfold);
        let name = Line::new("harness", Style::BOLD);
        let banner = name.with(&format!(" {} · {place}", env!("CARGO_PKG_VERSION")), Style::DIM);
        transcript.page.add(Block::Activity, vec![banner]);
        Ok(Self {
            cx: cx.clone(),
            device,
            wishes,
            session: String::new(),
            transcript,
            composer: Composer::new(history),
            completing: None,
            status: Status::default(),
            busy: None,
            waiting: Vec::new(),
            dialog: None,
            approvals: Vec::new(),
            decided: HashSet::new(),
            questions: VecDeque::new(),
            dismissed: None,
            hint: None,
            last_key: Instant::now(),
            has_focus: None,
            bell: config.bell,
            leaving: None,
            exit: None,
        })
    }

    pub async fn run(mut self, mut arriving: UnboundedReceiver<News>) -> Result<u8> {
        let status = loop {
            self.keep_dialog();
            self.draw();
            let (drawn, keyed) = (Instant::now(), self.last_key);
            let mut due = self.next_change();
            while self.exit.is_none() {
                let Some(news) = self.next(&mut arriving, due).await else { break };
                self.hear(news);
                let frame = if self.last_key == keyed { drawn + FRAME } else { drawn };
                due = Some(due.map_or(frame, |due| due.min(frame)));
                // A flood of news must not starve the screen.
                if drawn.elapsed() > 4 * FRAME {
                    break;
                }
            }
            if let Some(status) = self.exit {
                break status;
            }
        };
        arriving.close();
        while let Some(news) = arriving.next().await {
            if matches!(news, News::Stray(_)) {
                self.hear(news);
            }
        }
        self.transcript.close();
        self.device.draw(&self.transcript.page.take(), &Frame::default());
        Ok(status)
    }

    /// `None` once it is time to draw. With nothing due, no timer runs.
    async fn next(
        &self,
        arriving: &mut UnboundedReceiver<News>,
        due: Option<Instant>,
    ) -> Option<News> {
        let Some(due) = due else { return arriving.next().await };
        match due.checked_duration_since(Instant::now()) {
            Some(wait) => self.cx.timeout(wait, arriving.next()).await.ok()?,
            None => arriving.try_recv().ok(),
        }
    }

    fn ring(&self, text: &str) {
        if self.bell == Bell::Always || self.bell == Bell::Unfocused && self.has_focus != Some(true)
        {
            self.device.ring(text);
        }
    }

    fn leave(&mut self, status: u8) {
        self.leaving = Some(status);
        self.wish(Wish::Quit);
    }

    /// If the driver has gone, it has said so.
    fn wish(&self, wish: Wish) {
        let _ = self.wishes.unbounded_send(wish);
    }
}

/// The workspace, as the person would write it.
fn place(scope: &Scope) -> Result<String> {
    let (folder, label) = (scope.workspace()?, |key| scope.labels.get(key));
    let below_home =
        label(HOME).and_then(|home| std::path::Path::new(folder).strip_prefix(home).ok());
    let folder = below_home.map_or(folder.into(), |rest| format!("~/{}", rest.display()));
    Ok(label(WORLD).map_or(folder.clone(), |world| format!("{world}:{folder}")))
}

fn history(cx: &Context, place: &str) -> History {
    History::open(
        cx.folders().data.join("history").join(format!("{:016x}.jsonl", xxh3_64(place.as_bytes()))),
    )
}
