//! The turn as text: the answer on standard output, and all else on standard error.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use harness_sdk::command::printable;
use harness_sdk::prelude::*;
use harness_seams::agent::TurnStatus;
use harness_seams::session::Event;
use harness_seams::session::events::{
    AssistantDelta, AssistantMessage, Notice, Spent, ToolCalled, ToolFinished, UsageRecorded,
};
use harness_seams::tools::Status;

use crate::screen::{Ending, View};
use crate::terminal::{aside, can_redraw, redraw, tell};
use crate::words::Words;

const MAX_ASIDE_CHARACTERS: usize = 160;
/// Where a bar can't be redrawn, it gets a line this often.
const PROGRESS_PAUSE: Duration = Duration::from_secs(10);

pub struct TextView {
    words: Words,
    /// When the wait that is being counted down ends.
    waiting_until: Option<Instant>,
    /// When the work that has a bar began, or was last told of in a line.
    progress: Option<Instant>,
    recorded: Option<UsageRecorded>,
}

impl TextView {
    pub fn new(always_stream: bool) -> Self {
        Self {
            words: Words::new(always_stream),
            waiting_until: None,
            progress: None,
            recorded: None,
        }
    }

    fn event(&mut self, event: &Event) -> io::Result<()> {
        if let Some(delta) = event.get::<AssistantDelta>().filter(|delta| !delta.reasoning) {
            self.words.delta(delta.offset, &delta.text)?;
        } else if let (Some(_), Some(message)) = (event.get::<AssistantMessage>(), &event.message) {
            self.words.message(message)?;
        } else if let Some(call) = event.get::<ToolCalled>() {
            aside(shorten(&format!("> {} {}", call.name, call.subject)).trim_end());
        } else if let (Some(finished), Some(message)) =
            (event.get::<ToolFinished>(), &event.message)
        {
            let text = message.results().next().map_or("", |result| result.text.trim());
            // A command's failure is told at its end, and any other at the start.
            let lines: Vec<&str> = match finished.status {
                Status::Ok => Vec::new(),
                Status::Error if finished.details.get("exit_code").is_some() => {
                    text.lines().rev().take(1).collect()
                }
                // A refusal's remedy is for the user too. Its last line is only for the model.
                Status::Denied => {
                    text.lines().take(3).filter(|line| !line.starts_with("Nothing ran.")).collect()
                }
                _ => text.lines().take(1).collect(),
            };
            lines.iter().for_each(|line| aside(&format!("  {}", shorten(line))));
        } else if let Some(notice) = event.get::<Notice>() {
            self.notice(&notice);
        } else if let Some(recorded) = event.get() {
            self.recorded = Some(recorded);
        }
        Ok(())
    }

    fn notice(&mut self, notice: &Notice) {
        self.words.make_way();
        if let Some(bar) = notice.bar() {
            return self.progress(&bar);
        }
        let wait = Duration::from_millis(notice.wait_ms);
        if wait.is_zero() {
            return aside(&notice.text);
        }
        aside(&format!(
            "{}; trying again in {} s",
            notice.text,
            wait.as_millis().div_ceil(100) as f64 / 10.0
        ));
        self.waiting_until = Instant::now().checked_add(wait).filter(|_| can_redraw());
    }

    fn progress(&mut self, bar: &str) {
        if can_redraw() {
            self.progress = Some(Instant::now());
            // With wrapping off, so that a narrow terminal still has one line to replace.
            redraw(&format!("\x1b[?7l{}\x1b[?7h", printable(bar)));
        } else if self.progress.get_or_insert_with(Instant::now).elapsed() >= PROGRESS_PAUSE {
            self.progress = Some(Instant::now());
            aside(bar);
        }
    }

    fn stop_counting(&mut self) {
        if self.waiting_until.take().or(self.progress.take()).is_some() && can_redraw() {
            redraw("");
        }
    }
}

impl View for TextView {
    fn begin(&mut self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn show(&mut self, lines: &[Blob]) -> io::Result<()> {
        for event in lines.iter().filter_map(|line| line.parse::<Event>().ok()) {
            let is_bar = event.get::<Notice>().is_some_and(|notice| notice.percent.is_some());
            if !event.kind.starts_with("llm/") && !is_bar {
                self.stop_counting();
            }
            self.event(&event)?;
        }
        Ok(())
    }

    fn tick(&mut self) -> Option<Duration> {
        let left = self.waiting_until?.saturating_duration_since(Instant::now()).as_millis();
        if left == 0 {
            self.stop_counting();
            return None;
        }
        redraw(&format!("  {} s", left.div_ceil(1000)));
        Some(Duration::from_millis((left - 1) as u64 % 1000 + 1))
    }

    fn end(&mut self, ending: &Ending) -> io::Result<()> {
        let outcome = &ending.outcome;
        self.stop_counting();
        self.words.finish(&outcome.answer)?;
        if let Some(recorded) = self.recorded.as_ref().filter(|_| io::stderr().is_terminal()) {
            let earlier = (recorded.session != recorded.turn)
                .then(|| format!("; session: {}", spent(&recorded.session)));
            aside(&format!("{}{}", spent(&recorded.turn), earlier.unwrap_or_default()));
        }
        if outcome.status == TurnStatus::Completed
            && outcome.answer.trim().is_empty()
            && !ending.is_workflow
        {
            tell("warning: the model ended its turn without an answer\n");
        }
        explain(ending);
        Ok(())
    }
}

fn spent(spent: &Spent) -> String {
    let cost = spent.cost.map_or("cost unknown".into(), |cost| format!("${cost:.4}"));
    format!("{}, {cost}", spent.usage)
}

/// Says why a turn did not complete, and how to go on.
pub fn explain(Ending { session, outcome, is_last, is_workflow }: &Ending) {
    match (&outcome.error, outcome.status) {
        (_, TurnStatus::Completed) => return,
        (Some(error), TurnStatus::Limit | TurnStatus::Cancelled) => tell(&format!("{error}\n")),
        (Some(error), _) => tell(&format!("error: {error}\n")),
        (None, _) => tell("interrupted\n"),
    }
    if let (Some(id), TurnStatus::Limit | TurnStatus::Cancelled) = (session, outcome.status)
        && *is_last
        && !is_workflow
    {
        tell(&format!(
            "  to go on, run it again with `--continue \"go on\"`, or later `--resume {id}`\n"
        ));
    }
}

/// The first line, and no more than fits a couple of screen lines.
fn shorten(text: &str) -> String {
    let start: String =
        text.chars().take_while(|each| *each != '\n').take(MAX_ASIDE_CHARACTERS).collect();
    if start.len() < text.len() { start + " …" } else { start }
}
