//! What each piece of news does to the screen's state.

use std::time::{Duration, Instant};

use harness_composer::Completing;
use harness_front::reload::Remark;
use harness_front::typed::Order;
use harness_sdk::prelude::*;
use harness_seams::session::Event;
use harness_seams::slash::Reply;
use harness_styled::{Line, Style, diff, markdown, plain};

use super::{App, Busy, INTERRUPTED, keys};
use crate::dialog::QuestionForm;
use crate::mail::{Cause, News, Wish, Work};
use crate::transcript::Block;

/// The person may have turned away from a turn that took longer.
const LONG_TURN: Duration = Duration::from_secs(10);

impl App {
    pub(super) fn hear(&mut self, news: News) {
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
}
