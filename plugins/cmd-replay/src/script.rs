//! Reads a log into what a replay needs: each turn's input, and each request with its answer.

use std::collections::{BTreeMap, HashMap, VecDeque};

use harness_sdk::prelude::*;
use harness_seams::agent::TurnStatus;
use harness_seams::llm::{Completion, Route, Stop};
use harness_seams::message::{Message, Role};
use harness_seams::session::Event;
use harness_seams::session::events::{
    AssistantMessage, RequestError, RequestHeader, SessionStart, StepStart, ToolFinished, TurnEnd,
    TurnStart, UserMessage, WorkspaceChanged,
};
use harness_seams::tools::Output;

#[derive(Default)]
pub struct Turn {
    pub number: u64,
    pub workspace: String,
    pub input: Vec<Message>,
    pub steps: Vec<Step>,
    /// The model had the last word, so no request is missing from the log.
    pub is_complete: bool,
}

#[derive(Default)]
pub struct Step {
    pub has_input: bool,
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

/// The history, which moves forward through the log's changes to it.
#[derive(Default)]
pub struct History {
    changes: Vec<Event>,
    applied: usize,
    messages: BTreeMap<u64, Message>,
}

#[derive(Default)]
pub struct Script {
    pub turns: Vec<Turn>,
    pub history: History,
    workspace: String,
    header: Option<Arc<RequestHeader>>,
    /// A request that the log shows being made ready, and not yet answered.
    prepared: Option<Asked>,
    /// Tries at a summary, which count only if the step goes on after them.
    summaries: Vec<Exchange>,
}

impl Script {
    pub fn add(&mut self, event: Event) {
        if let Some(start) = event.get::<SessionStart>() {
            self.workspace = start.workspace;
        } else if let Some(moved) = event.get::<WorkspaceChanged>() {
            self.workspace = moved.workspace;
        } else if let Some(start) = event.get::<TurnStart>() {
            self.end_step();
            let (number, workspace) = (start.turn, self.workspace.clone());
            self.turns.push(Turn { number, workspace, ..Turn::default() });
        } else if let Some(header) = event.get::<RequestHeader>() {
            self.push_summaries();
            self.header = Some(Arc::new(header));
            self.prepared = Some(self.asked());
        } else if event.get::<StepStart>().is_some() {
            self.end_step();
            self.turns.last_mut().into_iter().for_each(|turn| turn.steps.push(Step::default()));
        } else if let Some((end, turn)) = event.get::<TurnEnd>().zip(self.turns.last_mut()) {
            turn.is_complete = end.status == TurnStatus::Completed;
        } else if let Some(failed) = event.get::<RequestError>() {
            self.answer(Err(failed.error));
        } else if let Some(message) = &event.message {
            self.message(&event, message);
        } else {
            self.summary(&event);
        }
        if event.message.is_some() || event.replaces.is_some() {
            let is_compaction = event.kind.starts_with("compaction/");
            self.history.changes.push(event);
            if is_compaction {
                self.push_summaries();
                self.prepared = Some(Asked::Step(None, self.history.changes.len()));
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
            let completion = Completion::new(message.clone(), answered.stop.unwrap_or(Stop::End));
            return self.answer(Ok(completion.usage(answered.usage)));
        }
        let Some(turn) = self.turns.last_mut() else { return };
        let is_first = turn.steps.len() == 1;
        let Some(step) = turn.steps.last_mut() else { return };
        if event.get::<UserMessage>().is_some() {
            step.has_input = true;
            if is_first && message.source.is_empty() {
                turn.input.push(message.clone());
            }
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
        Asked::Step(self.header.clone(), self.history.changes.len())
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

impl Step {
    /// The route of its next request.
    pub fn route(&self) -> Option<Route> {
        self.exchanges.iter().find_map(|exchange| match &exchange.asked {
            Asked::Step(Some(header), _) => Some(header.route.clone()),
            _ => None,
        })
    }
}

impl History {
    /// The messages after the first `count` changes, which may be no fewer than last time.
    pub fn after(&mut self, count: usize) -> Vec<&Message> {
        for event in self.changes.iter_mut().take(count).skip(self.applied) {
            if let Some(span) = event.replaces {
                self.messages.retain(|key, _| !(span.first..=span.last).contains(key));
            }
            let key = event.replaces.map_or(event.seq, |span| span.first.min(event.seq));
            self.messages.extend(event.message.take().map(|message| (key, message)));
        }
        self.applied = self.applied.max(count);
        self.messages.values().collect()
    }
}
