//! The state of the screen, and the loop that keeps it drawn.

mod asking;
mod keys;
mod layout;

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender};
use harness_composer::{Completing, Composer, History};
use harness_front::reload::Remark;
use harness_front::typed::Order;
use harness_sdk::prelude::*;
use harness_seams::approval::Pending;
use harness_seams::scope::{HOME, ScopeExt, WORLD};
use harness_seams::session::Event;
use harness_seams::slash::Reply;
use harness_styled::{Line, Style, diff, markdown, plain};
use xxhash_rust::xxh3::xxh3_64;

use crate::device::{Device, Frame};
use crate::dialog::{Dialog, QuestionForm};
use crate::mail::{Cause, News, Post, Waiting, Wish, Work};
use crate::status::Status;
use crate::transcript::{Block, Transcript};
use crate::{Bell, Config};

/// Between two frames, unless a key was pressed.
const FRAME: Duration = Duration::from_millis(16);
/// The person may have turned away from a turn that took longer.
const LONG_TURN: Duration = Duration::from_secs(10);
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

    fn hear(&mut self, news: News) {
        let page = &mut self.transcript.page;
        match news {
            News::Typed(inputs) => inputs.into_iter().for_each(|input| self.input(input)),
            News::Resized => {
                self.device.resize();
                page.width = self.device.size().columns;
            }
            News::Continued if self.device.resume().is_ok() => {}
            News::Continued | News::HungUp => self.leave(INTERRUPTED),
            News::Stray(line) => {
                let is_warning = line.starts_with("warning") || line.starts_with("error");
                page.note(&line, if is_warning { Style::YELLOW } else { Style::DIM });
            }
            News::Recap { session, events, earlier, cause } => {
                self.recap(session, &events, earlier, cause)
            }
            News::Events(events) => events.iter().for_each(|event| self.transcript.event(event)),
            News::Began(work) => {
                let is_turn = matches!(work, Work::Turn(_));
                self.busy = Some(Busy { is_turn, since: Instant::now(), is_cancelled: false });
                if let Work::Turn(typed) = work {
                    self.transcript.unlogged = typed;
                }
            }
            News::Ended(error) => self.end(error),
            News::Echo(typed) => self.transcript.echo(typed),
            News::Replied { name, reply } => self.show(&name, &reply),
            News::Failed(error) => page.error(&error),
            News::Remarks(remarks) => {
                remarks.into_iter().for_each(|Remark { text, is_warning }| match is_warning {
                    true => page.note(&format!("warning: {text}"), Style::YELLOW),
                    false => page.note(&text, Style::DIM),
                })
            }
            News::Status(status) if status.asked >= self.status.asked => self.status = *status,
            News::Status(_) => {}
            News::Approvals(pending) => {
                self.decided.retain(|id| pending.iter().any(|each| each.id == *id));
                self.approvals = pending;
            }
            News::Asked { asked, by_turn } => {
                self.questions.push_back(QuestionForm::new(asked, by_turn))
            }
            News::Waiting(waiting) => self.waiting = waiting,
            News::Candidates { kind, candidates, is_partial } => {
                self.offer(kind, candidates, is_partial)
            }
            News::Drafts(texts) => self.give_back(texts),
            News::Gone(session) => {
                if let Some(id) = session {
                    page.add(
                        Block::Apart,
                        vec![Line::new(&format!("To go on: harness --resume {id}"), Style::DIM)],
                    );
                }
                self.exit =
                    self.leaving.or(Some(if self.cx.is_cancelled() { INTERRUPTED } else { 0 }));
            }
        }
    }

    fn recap(&mut self, session: String, events: &[Event], earlier: usize, cause: Cause) {
        let is_empty = events.iter().all(|event| event.message.is_none());
        let heading = match (cause, is_empty) {
            (Cause::Opened, true) => None,
            (Cause::Switched, true) => Some("A new session".into()),
            (Cause::Revised, true) => Some("The conversation is back at its start".into()),
            (Cause::Revised, false) => Some("The conversation now ends with this".into()),
            (_, false) if earlier == 0 => Some(format!("Session {session}")),
            (_, false) => Some(format!("Session {session}, after its first {earlier} turns")),
        };
        if let Some(heading) = heading {
            let line = Line::new(&format!("── {heading} ──"), Style::DIM);
            self.transcript
                .page
                .add(Block::Apart, line.wrap(self.transcript.page.width, &Line::default()));
        }
        self.transcript.replay(events);
        self.session = session;
        // Quick fingers reach Enter before a menu that is asked for at the slash.
        self.wish(Wish::Complete(Completing::Command, String::new()));
    }

    fn end(&mut self, error: Option<Error>) {
        self.dismissed = None;
        self.transcript.close();
        match error {
            Some(error) if error.is(code::CANCELLED) => {
                self.transcript.page.note("Interrupted.", Style::YELLOW)
            }
            Some(error) => self.transcript.page.error(&error),
            None => {}
        }
        if let Some(text) = self.transcript.unlogged.take() {
            self.give_back(vec![text]);
        }
        let was_long = |busy: Busy| {
            busy.is_turn
                && !busy.is_cancelled
                && (busy.since.elapsed() > LONG_TURN || self.has_focus == Some(false))
        };
        if self.busy.take().is_some_and(was_long) && self.waiting.is_empty() {
            self.ring("harness has finished");
        }
    }

    fn show(&mut self, name: &str, reply: &Reply) {
        let page = &mut self.transcript.page;
        let margin = Line::new("  ", Style::PLAIN);
        // An opener's words were not asked for.
        let (block, style) = if name.is_empty() {
            (Block::Activity, Style::DIM)
        } else {
            (Block::Apart, Style::PLAIN)
        };
        let lines =
            plain(reply.plain.trim_end(), style).into_iter().filter(|_| !reply.plain.is_empty());
        page.add(Block::Apart, markdown(&reply.text, page.width));
        page.add(block, lines.flat_map(|line| line.wrap(page.width, &margin)).collect());
        page.add(Block::Apart, diff(&reply.diff, page.width));
        if name == "help" {
            page.add(Block::Apart, keys::help(page.width));
        }
    }

    /// They go before what has been typed since. A command is never joined to other text, which
    /// would run with it.
    fn give_back(&mut self, mut texts: Vec<String>) {
        texts.retain(|text| !text.is_empty());
        if texts.len() > 1 || !self.composer.is_empty() {
            for command in texts.extract_if(.., |text| Order::parse(text).is_some()) {
                self.transcript.page.note(&format!("not run: {command}"), Style::DIM);
            }
        }
        if !texts.is_empty() {
            texts.push(self.composer.text());
            self.composer.set_text(texts.join("\n").trim_end());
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
