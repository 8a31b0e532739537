//! Stands in for the model, the tools and the person, with what the log says they did.

use std::collections::VecDeque;

use harness_sdk::prelude::*;
use harness_seams::agent::{self, AgentRequest, BLOCKED, PreStep, RequestFailed, TurnStopping};
use harness_seams::llm::{Completion, Event, LlmStream, Request};
use harness_seams::message::Message;
use harness_seams::session::{Append, Session};
use harness_seams::tools::{
    Claiming, Decision, Execute, Output, PostExecute, PreExecute, Status, Verdict,
};
use parking_lot::Mutex;

use crate::compare::Comparer;
use crate::history::History;
use crate::script::{Asked, Exchange, Step, Turn, is_prompt};

const OUTERMOST: i32 = i32::MIN;
const INNERMOST: i32 = i32::MAX;
const EXTRA_REQUEST: &str = "today's plugins make a request that is not in the log";
/// How the pipeline ends the text of a call that it refused.
const REFUSAL_END: &str = "\nNothing ran. Find another way, or tell the user.";

#[derive(Default)]
pub struct Stage {
    /// How many requests were the same.
    pub requests: usize,
    /// The first that was not.
    pub difference: Option<String>,
    comparer: Comparer,
    turn: u64,
    is_complete: bool,
    number: u32,
    step: Step,
    later: VecDeque<Step>,
}

impl Stage {
    pub fn new(history: History) -> Self {
        let mut stage = Self::default();
        stage.comparer.history = history;
        stage
    }

    pub fn begin(&mut self, turn: Turn) {
        (self.turn, self.is_complete) = (turn.number, turn.is_complete);
        (self.number, self.step, self.later) = (0, Step::default(), turn.steps.into());
    }

    /// The keys of the logged history after this many changes.
    pub fn keys(&mut self, changes: usize) -> Vec<u64> {
        self.comparer.history.after(changes).into_iter().map(|(key, _)| key).collect()
    }

    /// `why` is the error that today's turn ended with.
    pub fn end(&mut self, why: Option<Error>) {
        // A compaction need not be followed by a request: it may have found that nothing fits.
        let was_made = |exchange: &Exchange| !matches!(exchange.asked, Asked::Step(None, _));
        let is_unmet = |step: &Step| step.exchanges.iter().any(was_made);
        let ahead = std::iter::once(&self.step).chain(&self.later).position(is_unmet);
        if let Some(ahead) = ahead {
            self.number += ahead as u32;
            let why = why.map(|error| format!(": {}", error.message)).unwrap_or_default();
            self.differ(&format!("the log has a request here, but today's turn has ended{why}"));
        }
    }

    fn differ(&mut self, how: &str) -> Error {
        let place = format!("turn {}, step {}", self.turn, self.number);
        self.difference.get_or_insert_with(|| format!("{place} differs: {how}"));
        stopped()
    }

    /// Where the log runs out, a turn that was cut short stops too.
    fn run_out(&mut self) -> Error {
        if self.is_complete { self.differ(EXTRA_REQUEST) } else { stopped() }
    }

    fn next_step(&mut self) -> Result<()> {
        if !self.step.exchanges.is_empty() {
            return Err(self.differ("the log has a request here that today's plugins do not make"));
        }
        self.number += 1;
        self.step = self.later.pop_front().unwrap_or_default();
        let cut_off = self.step.results.iter().filter(|(_, out)| out.status == Status::Interrupted);
        self.comparer.interrupted.extend(cut_off.map(|(id, _)| id.clone()));
        if self.step.input.is_empty() { self.expect_request() } else { Ok(()) }
    }

    /// What plugins tell the model depends on the world, as a tool's result does, so it comes from
    /// the log. The prompt is as today's plugins have left it.
    fn input(&self, today: Vec<Message>) -> Vec<Message> {
        let mut prompts = today.into_iter().filter(is_prompt);
        let logged = self.step.input.iter();
        logged
            .filter_map(|it| if is_prompt(it) { prompts.next() } else { Some(it.clone()) })
            .collect()
    }

    fn expect_request(&mut self) -> Result<()> {
        if self.step.exchanges.is_empty() || self.difference.is_some() {
            return Err(self.run_out());
        }
        Ok(())
    }

    fn answer(&mut self, request: &Request) -> Result<Completion> {
        let Some(exchange) = self.step.exchanges.pop_front() else { return Err(self.run_out()) };
        match self.comparer.difference(&exchange.asked, request) {
            Ok(None) => self.requests += 1,
            Ok(Some(how)) => return Err(self.differ(&how)),
            Err(error) => return Err(self.differ(&error.message)),
        }
        exchange.answer.unwrap_or_else(|| Err(stopped()))
    }

    fn result(&self, call: &str) -> Output {
        let unanswered = || Output::new("The log ends here.").status(Status::Interrupted);
        self.step.results.get(call).cloned().unwrap_or_else(unanswered)
    }

    /// A refusal is replayed as one, so that no guard gets to refuse the call in other words.
    fn decision(&self, call: &str) -> Decision {
        let Output { text, status, .. } = self.result(call);
        let refusal = text.strip_prefix("Denied: ").and_then(|rest| rest.strip_suffix(REFUSAL_END));
        match refusal.filter(|_| status == Status::Denied) {
            Some(reason) => Decision::new(Verdict::Deny).reason(reason),
            None => Decision::new(Verdict::Allow),
        }
    }
}

fn stopped() -> Error {
    Error::new(BLOCKED, "the replay stops here")
}

/// The listeners for the model and for tools never call `next`, so nothing inside them runs.
pub fn listen(cx: &Context, stage: &Arc<Mutex<Stage>>) -> Result<()> {
    let own = stage.clone();
    cx.wrap(OUTERMOST, move |_, step: agent::Step, next: Next<PreStep>| {
        let (begun, own) = (own.lock().next_step(), own.clone());
        async move {
            let mut step = begun.map(|()| next.run(&step))?.await?;
            step.messages = own.lock().input(step.messages);
            Ok(step)
        }
    })?;
    let own = stage.clone();
    cx.wrap(OUTERMOST, move |_, header, next: Next<AgentRequest>| {
        let expected = own.lock().expect_request();
        async move { expected.map(|()| next.run(&header))?.await }
    })?;
    let own = stage.clone();
    cx.wrap(INNERMOST, move |_, mut header, next: Next<AgentRequest>| {
        if let Some(route) = own.lock().step.route() {
            header.route = route;
        }
        next.run(&header)
    })?;
    let own = stage.clone();
    cx.answer::<RequestFailed, _>(OUTERMOST, move |_, _| {
        let stage = own.lock();
        let is_over = stage.step.exchanges.is_empty() || stage.difference.is_some();
        std::future::ready(Ok(is_over.then_some(false)))
    })?;
    let own = stage.clone();
    cx.answer::<TurnStopping, _>(OUTERMOST, move |_, _| {
        // The next turn may depend on this one having been left unfinished.
        let stage = own.lock();
        let is_cut_short = !stage.is_complete && stage.later.is_empty();
        std::future::ready(if is_cut_short { Err(stopped()) } else { Ok(None) })
    })?;
    let own = stage.clone();
    // Steering, or a program's verdict, asked for one more step.
    cx.answer::<TurnStopping, _>(INNERMOST, move |_, _| {
        let more = own.lock().later.front().and_then(|step| step.input.first().cloned());
        std::future::ready(Ok(more))
    })?;
    let own = stage.clone();
    cx.wrap(OUTERMOST, move |cx: Context, request, _: Next<LlmStream>| {
        let answer = own.lock().answer(&request).map(Event::Done);
        std::future::ready(Ok(cx.stream(futures::stream::iter([answer]))))
    })?;
    // Claims depend on today's files. Whatever came of them is in the logged result.
    cx.wrap(OUTERMOST, |_, _, _: Next<Claiming>| std::future::ready(Ok(Vec::new())))?;
    let own = stage.clone();
    cx.wrap(OUTERMOST, move |_, call, _: Next<PreExecute>| {
        std::future::ready(Ok(own.lock().decision(&call.id)))
    })?;
    let own = stage.clone();
    cx.wrap(OUTERMOST, move |cx: Context, call, _: Next<Execute>| {
        let mut stage = own.lock();
        let (effects, result) = (std::mem::take(&mut stage.step.effects), stage.result(&call.id));
        async move { cx.service::<Session>().append(Append::new(effects)).await.map(|_| result) }
    })?;
    // The logged result has been through these listeners once already.
    cx.wrap(OUTERMOST, |_, finished, _: Next<PostExecute>| {
        std::future::ready(Ok(finished.output))
    })?;
    Ok(())
}
