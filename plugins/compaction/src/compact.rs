//! Makes room, by the gentlest means that is enough. Every change is an event that replaces whole
//! steps, or shortens one message, so the history is valid after any of them.

use harness_sdk::prelude::*;
use harness_seams::llm::{Route, error};
use harness_seams::message::Message;
use harness_seams::session::events::Notice;
use harness_seams::session::{Append, NewEvent, Session};

use crate::gauge::Gauge;
use crate::history::{self, Step};
use crate::prune;
use crate::summary::{self, Bounds, Written};

/// A summary of less than this is not worth a request.
const MIN_SUMMARY_TOKENS: u64 = 100;
const MAX_SUMMARY_TOKENS: u64 = 4000;
/// Its message is a summary, which takes the place of the span that it replaces.
pub const SUMMARY_EVENT: &str = "compaction/summary";
/// The summary failed. Its message has excerpts of the span that it replaces.
const TRIM_EVENT: &str = "compaction/trim";
/// It replaces a further span of the same summary, beyond a step that stays, with nothing.
const DROP_EVENT: &str = "compaction/drop";

struct Compaction<'a> {
    cx: &'a Context,
    route: &'a Route,
    gauge: &'a Gauge,
    /// The history as it is now.
    steps: Vec<Step>,
    /// What has been done to it.
    done: Vec<&'static str>,
}

/// Says whether it changed the history.
pub async fn run(cx: &Context, route: &Route, gauge: &Gauge) -> Result<bool> {
    let session = cx.service::<Session>();
    let steps = history::read(&session).await?;
    let mut work = Compaction { cx, route, gauge, steps, done: Vec::new() };
    work.apply(prune::unsent(&work.steps, route)?.events, "dropped what this model can't read")
        .await?;
    if work.size() >= gauge.threshold || gauge.is_refused {
        work.shrink_oldest().await?;
    }
    if work.size() > gauge.room {
        let cut = prune::longest(&work.steps, gauge.room / 5 * 4)?;
        work.apply(cut.events, "shortened the longest calls and results").await?;
    }

    let size = work.size();
    if !work.done.is_empty() {
        let (before, how) = (gauge.history, work.done.join("; "));
        session
            .notify(&Notice::new(format!(
                "compacted the history from about {before} to {size} tokens: {how}"
            )))
            .await?;
    }
    // An assumed window is no reason to refuse: the provider will say.
    if size > gauge.room && gauge.is_known && !gauge.is_refused {
        return Err(does_not_fit(&format!(
            "the history takes about {size} tokens, and the prompt and tools leave {} of {}",
            gauge.room, gauge.window
        )));
    }
    Ok(!work.done.is_empty())
}

pub fn does_not_fit(why: &str) -> Error {
    Error::new(error::OVERFLOW, format!("the context does not fit the model's window, even compacted: {why}"))
        .remedy("check `--context-window` and `llm.max_output_tokens`; else go on with a shorter prompt, or a larger model")
}

impl Compaction<'_> {
    fn size(&self) -> u64 {
        self.steps.iter().map(Step::tokens).sum()
    }

    async fn apply(&mut self, events: Vec<NewEvent>, how: &'static str) -> Result<()> {
        if !events.is_empty() {
            let session = self.cx.service::<Session>();
            session.append(Append::new(events)).await?;
            self.steps = history::read(&session).await?;
            self.done.push(how);
        }
        Ok(())
    }

    async fn shrink_oldest(&mut self) -> Result<()> {
        let Gauge { capacity, threshold, .. } = *self.gauge;
        let sixth = (capacity / 6).min(self.size() / 4);
        let old = history::tail_start(&self.steps, sixth, capacity / 3);
        let pruned = prune::results(&self.steps[..old])?;
        // Landing just below the threshold would spoil the provider's cache again at the next step.
        if self.size() - pruned.saved <= threshold / 4 * 3 {
            self.apply(pruned.events, "pruned old tool results").await
        } else {
            self.summarise(old).await
        }
    }

    /// Replaces the first `count` steps, except those that must stay, by one message.
    async fn summarise(&mut self, count: usize) -> Result<()> {
        let gauge = self.gauge;
        let oldest = Oldest::of(&self.steps, count, gauge);
        let fresh = oldest.fresh();
        // If the prompt and tools alone nearly fill the window, every step is due, with little to gain.
        let can_wait = self.size() <= gauge.room;
        if fresh == 0 || fresh < gauge.capacity / 20 && can_wait {
            return Ok(());
        }
        let going = oldest.steps();
        let (kind, message, how) =
            match summary::write(self.cx, self.route, &going, bounds(gauge), can_wait).await? {
                Written::Summary(message) => (SUMMARY_EVENT, message, "summarised the oldest part"),
                Written::Excerpts(message) => {
                    (TRIM_EVENT, message, "the summary failed, so the oldest part was trimmed")
                }
                Written::Postponed => return Ok(()),
            };
        let events = oldest.replace(kind, &message)?;
        self.apply(events, how).await
    }
}

pub fn bounds(gauge: &Gauge) -> Bounds {
    // The request for a summary has no tools, so it has more of the window than a step has.
    let space = if gauge.is_refused {
        gauge.room
    } else {
        gauge.room.clamp(gauge.window / 2, gauge.window)
    };
    let [size, reach] =
        [gauge.threshold / 6, space / 3 * 2].map(|tokens| tokens.max(MIN_SUMMARY_TOKENS));
    Bounds { size: size.min(MAX_SUMMARY_TOKENS), reach }
}

/// The runs of steps that one summary stands for. Those between them stay.
pub struct Oldest<'a>(Vec<&'a [Step]>);

impl<'a> Oldest<'a> {
    /// Those among the first `count` of `steps`.
    pub fn of(steps: &'a [Step], count: usize, gauge: &Gauge) -> Self {
        // The task in hand is kept in the person's own words, if there is room for that.
        let task = steps
            .iter()
            .rfind(|step| step.is_prompt())
            .filter(|step| step.tokens() <= gauge.capacity / 4);
        let stays =
            |step: &Step| step.is_pinned() || task.is_some_and(|task| std::ptr::eq(task, step));
        Self(steps[..count].split(stays).filter(|run| !run.is_empty()).collect())
    }

    pub fn steps(&self) -> Vec<&'a Step> {
        self.0.iter().copied().flatten().collect()
    }

    /// The tokens that are not a summary already.
    pub fn fresh(&self) -> u64 {
        self.steps().into_iter().filter(|step| !step.is_summary()).map(Step::tokens).sum()
    }

    /// The events that put `message` in their place. The first has the type `kind`.
    pub fn replace(&self, kind: &str, message: &Message) -> Result<Vec<NewEvent>> {
        let mut spans = self.0.iter().map(|run| history::span(run));
        let first = NewEvent::new(kind).replaces(spans.next().flatten()).with_message(message)?;
        let rest = spans.map(|span| NewEvent::new(DROP_EVENT).replaces(span));
        Ok([first].into_iter().chain(rest).collect())
    }
}
