//! Reads a log into what a replay needs: each turn's input, and each request with its answer.

use std::collections::{HashMap, VecDeque};

use harness_sdk::prelude::*;
use harness_seams::agent::TurnStatus;
use harness_seams::inbox::Kind;
use harness_seams::llm::{Completion, Route, Stop};
use harness_seams::message::{Message, Role};
use harness_seams::session::events::{
    AssistantMessage, RequestError, RequestHeader, SessionStart, StepStart, ToolFinished, TurnEnd,
    TurnStart, UserMessage, WorkspaceChanged,
};
use harness_seams::session::{Event, NewEvent};
use harness_seams::tools::Output;

use crate::history::History;

/// The events that a replay logs itself, or does without.
const OWN: [&str; 8] =
    ["approval/", "checkpoint/", "request/", "session/", "step/", "tool/", "turn/", "usage/"];

#[derive(Default)]
pub struct Turn {
    pub number: u64,
    /// Of its `turn/start`.
    pub seq: u64,
    /// What was logged since the turn before, each with the count of the history's earlier changes.
    pub interlude: Vec<(Event, usize)>,
    pub workspace: String,
    pub input: Vec<Message>,
    pub steps: Vec<Step>,
    /// The model had the last word, so no request is missing from the log.
    pub is_complete: bool,
}

#[derive(Default)]
pub struct Step {
    /// What it added to the history first. A letter has its stamp in `opaque`, as an inbox puts it.
    pub input: Vec<Message>,
    /// What its tools logged, such as a todo list.
    pub effects: Vec<NewEvent>,
    pub exchanges: VecDeque<Exchange>,
    /// By the call's id.
    pub results: HashMap<String, Output>,
}

pub struct Exchange {
    pub asked: Asked,
    /// `None` if the turn was stopped first.
    pub answer: Option<Result<Completion>>,
}

pub enum Asked {
    /// The header, unless the turn stopped before it was logged, and the history after this many
    /// changes.
    Step(Option<Arc<RequestHeader>>, usize),
    Summary {
        system: String,
        prompt: String,
    },
}

#[derive(Default)]
pub struct Script {
    pub turns: Vec<Turn>,
    pub history: History,
    workspace: String,
    is_in_turn: bool,
    /// The model has answered, and the step has not ended.
    is_in_calls: bool,
    interlude: Vec<(Event, usize)>,
    header: Option<Arc<RequestHeader>>,
    /// A request that the log shows being made ready, and not yet answered.
    prepared: Option<Asked>,
    /// Tries at a summary, which count only if the step goes on after them.
    summaries: Vec<Exchange>,
}

impl Script {
    pub fn add(&mut self, event: Event) {
        // After a crash a rewind comes before the turn's end.
        self.is_in_turn &= event.restores.is_none() && !event.kind.starts_with("rewind/");
        let is_foreign = !OWN.iter().any(|own| event.kind.starts_with(own));
        if is_foreign && !self.is_in_turn {
            self.interlude.push((event.clone(), self.history.count()));
            if History::is_changed_by(&event) {
                self.history.push(event);
            }
            return;
        }
        if is_foreign && self.is_in_calls && !History::is_changed_by(&event) {
            let step = self.turns.last_mut().and_then(|turn| turn.steps.last_mut());
            let effect = NewEvent::new(event.kind).data(event.data);
            return step.map_or((), |step| step.effects.push(effect));
        }
        self.is_in_calls &= !event.kind.starts_with("step/") && !event.kind.starts_with("turn/");
        if let Some(start) = event.get::<SessionStart>() {
            self.workspace = start.workspace;
        } else if let Some(moved) = event.get::<WorkspaceChanged>() {
            self.workspace = moved.workspace;
        } else if let Some(start) = event.get::<TurnStart>() {
            self.end_step();
            let (number, workspace) = (start.turn, self.workspace.clone());
            let (seq, interlude) = (event.seq, std::mem::take(&mut self.interlude));
            self.turns.push(Turn { number, seq, interlude, workspace, ..Turn::default() });
            self.is_in_turn = true;
        } else if let Some(header) = event.get::<RequestHeader>() {
            self.push_summaries();
            self.header = Some(Arc::new(header));
            self.prepared = Some(self.asked());
        } else if event.get::<StepStart>().is_some() {
            self.end_step();
            self.turns.last_mut().into_iter().for_each(|turn| turn.steps.push(Step::default()));
        } else if let Some((end, turn)) = event.get::<TurnEnd>().zip(self.turns.last_mut()) {
            turn.is_complete = end.status == TurnStatus::Completed;
            self.is_in_turn = false;
        } else if let Some(failed) = event.get::<RequestError>() {
            self.answer(Err(failed.error));
        } else if let Some(message) = &event.message {
            self.message(&event, message);
        } else {
            self.summary(&event);
        }
        if History::is_changed_by(&event) {
            let is_compaction = event.kind.starts_with("compaction/");
            self.history.push(event);
            if is_compaction {
                self.push_summaries();
                self.prepared = Some(Asked::Step(None, self.history.count()));
            }
        }
    }

    /// Call it after the last event too.
    pub fn end_step(&mut self) {
        self.summaries.clear();
        let unanswered = self.prepared.take().map(|asked| Exchange { asked, answer: None });
        self.push(unanswered);
    }

    fn message(&mut self, event: &Event, message: &Message) {
        if let Some(answered) = event.get::<AssistantMessage>() {
            self.is_in_calls = true;
            let completion = Completion::new(message.clone(), answered.stop.unwrap_or(Stop::End));
            return self.answer(Ok(completion.usage(answered.usage)));
        }
        let Some(turn) = self.turns.last_mut() else { return };
        let is_first = turn.steps.len() == 1;
        let Some(step) = turn.steps.last_mut() else { return };
        if event.get::<UserMessage>().is_some() {
            let mut message = message.clone();
            if Kind::of(&event.data).is_some() {
                message.opaque = event.data.clone();
            }
            if is_first && is_prompt(&message) {
                turn.input.push(message.clone());
            }
            step.input.push(message);
        } else if let Some((finished, result)) =
            event.get::<ToolFinished>().zip(message.results().next())
        {
            let output =
                Output::new(&result.text).status(finished.status).details(finished.details);
            let output = output.media(result.media.clone()).pinned(message.pinned);
            step.results.insert(finished.id, output);
        }
    }

    fn summary(&mut self, event: &Event) {
        let text = |key: &str| event.data[key].as_str().unwrap_or_default().to_owned();
        match (event.kind.as_str(), self.summaries.last_mut()) {
            ("compaction/request", _) => {
                let asked = Asked::Summary { system: text("system"), prompt: text("prompt") };
                self.summaries.push(Exchange { asked, answer: None });
            }
            ("compaction/answer", Some(summary)) => {
                let message = Message::new(Role::Assistant, Message::user(text("text")).parts);
                let error = Error::deserialize(&event.data["error"]);
                summary.answer = Some(error.map_or(Ok(Completion::new(message, Stop::End)), Err));
            }
            _ => {}
        }
    }

    fn asked(&self) -> Asked {
        Asked::Step(self.header.clone(), self.history.count())
    }

    fn answer(&mut self, answer: Result<Completion>) {
        self.prepared = None;
        self.push_summaries();
        self.push(Some(Exchange { asked: self.asked(), answer: Some(answer) }));
    }

    fn push_summaries(&mut self) {
        let summaries = std::mem::take(&mut self.summaries);
        self.push(summaries);
    }

    fn push(&mut self, exchange: impl IntoIterator<Item = Exchange>) {
        if let Some(step) = self.turns.last_mut().and_then(|turn| turn.steps.last_mut()) {
            step.exchanges.extend(exchange);
        }
    }
}

/// Whether the person began a turn with it.
pub fn is_prompt(message: &Message) -> bool {
    message.source.is_empty() && Kind::of(&message.opaque).is_none()
}

impl Step {
    /// The route of its next request.
    pub fn route(&self) -> Option<Route> {
        self.exchanges.iter().find_map(|exchange| match &exchange.asked {
            Asked::Step(Some(header), _) => Some(header.route.clone()),
            _ => None,
        })
    }
}
