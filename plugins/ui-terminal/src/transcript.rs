//! The session's events as lines. Live or read from the log, they look the same.

mod calls;
mod page;
mod speech;

use std::time::{Duration, Instant};

use harness_front::attach;
use harness_seams::agent::TurnStatus;
use harness_seams::message::{Message, Part};
use harness_seams::session::events::{
    ApprovalExecuting, ApprovalRequested, AssistantDelta, AssistantMessage, Notice, ToolCalled,
    ToolFinished, ToolOutput, TurnEnd, UserMessage,
};
use harness_seams::session::{Event, EventData};
use harness_styled::{Line, Style, plain};

use calls::Calls;
pub use page::{Block, Page};
use speech::Speech;

pub struct Transcript {
    pub page: Page,
    pub calls: Calls,
    speech: Speech,
    /// What was typed for the turn that is beginning, until the log has it.
    pub unlogged: Option<String>,
    /// The command that was shown last, so that its message need not be.
    echoed: Option<String>,
    pub retry: Option<Retry>,
    /// The bar of work that is under way.
    pub progress: Option<String>,
    /// The model's last message had no text.
    is_silent: bool,
}

/// A request that has failed, and is to be tried again.
pub struct Retry {
    cause: String,
    pub failures: u32,
    pub at: Instant,
}

impl Transcript {
    pub fn new(width: usize, unfolds: bool) -> Self {
        Self {
            page: Page::new(width, unfolds),
            calls: Calls::default(),
            speech: Speech::default(),
            unlogged: None,
            echoed: None,
            retry: None,
            progress: None,
            is_silent: false,
        }
    }

    pub fn event(&mut self, event: &Event) {
        let (page, message) = (&mut self.page, event.message.as_ref());
        if !event.kind.starts_with("llm/") && event.kind != Notice::TYPE {
            self.retry = None;
        }
        self.progress = event.get::<Notice>().and_then(|notice| notice.bar());
        if self.progress.is_some() {
            return;
        }
        if let Some(delta) = event.get::<AssistantDelta>() {
            self.speech.delta(page, &delta);
        } else if let (Some(_), Some(message)) = (event.get::<AssistantMessage>(), message) {
            self.is_silent = message.text().trim().is_empty();
            self.speech.message(page, message);
        } else if let (Some(_), Some(message)) = (event.get::<UserMessage>(), message) {
            self.user(message);
        } else if let Some(called) = event.get::<ToolCalled>() {
            self.calls.begin(called, event.time);
        } else if let Some(output) = event.get::<ToolOutput>() {
            self.calls.output(output);
        } else if let Some(requested) = event.get::<ApprovalRequested>() {
            self.calls.hold(requested);
        } else if let Some(executing) = event.get::<ApprovalExecuting>() {
            self.calls.release(&executing.id, event.time);
        } else if let (Some(finished), Some(message)) = (event.get::<ToolFinished>(), message) {
            self.calls.finish(page, &finished, message, event.time);
        } else if let Some(notice) = event.get::<Notice>() {
            self.notice(notice);
        } else if let Some(end) = event.get::<TurnEnd>() {
            self.end(&end);
        }
    }

    /// Shows events from the log.
    pub fn replay(&mut self, events: &[Event]) {
        self.echoed = None;
        events.iter().for_each(|event| self.event(event));
        self.close();
    }

    pub fn echo(&mut self, typed: String) {
        self.page.prompt(&typed);
        self.echoed = Some(typed);
    }

    /// Settles whatever was left open.
    pub fn close(&mut self) {
        self.speech.close(&mut self.page);
        self.calls.close(&mut self.page);
        self.retry = None;
    }

    pub fn is_thinking(&self) -> bool {
        self.speech.is_thinking()
    }

    /// What is not settled yet.
    pub fn live(&mut self, spinner: &str) -> Vec<Line> {
        let (page, width) = (&self.page, self.page.width);
        let unlogged = self.unlogged.iter().flat_map(|text| page.prompt_lines(text));
        let cause = self.retry.iter().map(|retry| Line::new(&retry.cause, Style::YELLOW));
        let parts = [
            (Block::Prompt, unlogged.collect()),
            (Block::Answer, self.speech.live(width)),
            (Block::Activity, cause.chain(self.calls.live(spinner, width)).collect()),
        ];
        let mut lines = Vec::new();
        for (block, part) in parts.into_iter().filter(|(_, part)| !Vec::is_empty(part)) {
            lines.extend(page.needs_gap(block).then(Line::default));
            lines.extend(part.iter().flat_map(|line: &Line| line.fold(width)));
        }
        lines
    }

    fn user(&mut self, message: &Message) {
        let is_own = message.source.is_empty();
        if is_own {
            self.unlogged = None;
        }
        if !message.shown.is_empty() {
            if self.echoed.take_if(|echoed| squeezed(echoed) == squeezed(&message.shown)).is_none()
            {
                self.page.prompt(&message.shown);
            }
        } else if is_own {
            let mut words = String::new();
            let mut files = Vec::new();
            for part in &message.parts {
                match (attach::name(part), part) {
                    (Some(name), _) => files.push(name),
                    (None, Part::Text(text)) => words += &text.text,
                    (None, _) => {}
                }
            }
            self.page.prompt(&words);
            files.iter().for_each(|name| self.page.append(&format!("attached {name}")));
        }
    }

    fn notice(&mut self, Notice { text, wait_ms, .. }: Notice) {
        let Some(at) =
            Instant::now().checked_add(Duration::from_millis(wait_ms)).filter(|_| wait_ms > 0)
        else {
            return self.page.note(&text, Style::DIM);
        };
        let failures = self.retry.as_ref().map_or(1, |retry| retry.failures + 1);
        self.retry = Some(Retry { cause: text, failures, at });
    }

    fn end(&mut self, end: &TurnEnd) {
        self.close();
        match (&end.error, end.status) {
            (_, TurnStatus::Completed) if self.is_silent => {
                self.page.note("The model ended its turn without an answer.", Style::YELLOW);
            }
            (_, TurnStatus::Completed) => {}
            (Some(error), TurnStatus::Limit) => {
                self.page.note(&format!("{error}\n  say \"go on\" to continue"), Style::YELLOW);
            }
            (Some(error), _) => self.page.error(error),
            (None, _) => self.page.note("Interrupted.", Style::YELLOW),
        }
    }
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect()
}

/// `text` under a line that introduces it.
pub fn beneath(text: &str, style: Style, width: usize) -> Vec<Line> {
    let margin = Line::new("  ", Style::PLAIN);
    let wrap = |line: Line| margin.clone().then(line).wrap(width, &margin);
    plain(text, style).into_iter().flat_map(wrap).collect()
}
