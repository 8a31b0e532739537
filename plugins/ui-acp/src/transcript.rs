//! The session's events as updates. Live or read from the log, they look the same.

mod calls;

use agent_client_protocol::v1::schema::{
    ContentBlock, ContentChunk, Cost, ImageContent, Plan, PlanEntry, PlanEntryPriority,
    PlanEntryStatus, SessionUpdate, ToolCallId, ToolCallUpdate, UsageUpdate,
};
use harness_front::attach;
use harness_front::said::{Advance, BROKE_OFF, Said};
use harness_sdk::prelude::*;
use harness_seams::approval::Pending;
use harness_seams::llm::Stop;
use harness_seams::message::{Media, Message, Part};
use harness_seams::session::Event;
use harness_seams::session::events::{
    AssistantDelta, AssistantMessage, Notice, Progress, StepStart, Todos, TurnEnd, TurnStart,
    UsageRecorded, UserMessage,
};

use crate::markdown::escaped;
use crate::outlet::Outlet;
use calls::Calls;

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Live,
    Replay,
    /// The log, of which the editor is to see nothing.
    Unshown,
}

pub struct Transcript {
    outlet: Outlet,
    source: Source,
    calls: Calls,
    said: Said,
    /// Absent until some of this message's reasoning has been streamed.
    thought: Option<Said>,
    /// In a replay only the last one counts.
    usage: Option<UsageUpdate>,
    /// Why the model last stopped in this step.
    pub stop: Option<Stop>,
}

impl Transcript {
    pub fn new(outlet: Outlet, scope: Scope) -> Self {
        Self {
            outlet,
            source: Source::Live,
            calls: Calls::new(scope),
            said: Said::default(),
            thought: None,
            usage: None,
            stop: None,
        }
    }

    pub fn begin_replay(&mut self, shows: bool) {
        self.source = if shows { Source::Replay } else { Source::Unshown };
        self.calls.forget();
    }

    pub fn end_replay(&mut self) {
        self.settle();
        if let Some(usage) = self.usage.take() {
            self.send(SessionUpdate::UsageUpdate(usage));
        }
        self.source = Source::Live;
    }

    pub fn event(&mut self, event: &Event) {
        let message = event.message.as_ref();
        if let Some(delta) = event.get::<AssistantDelta>() {
            self.delta(&delta);
        } else if let (Some(logged), Some(message)) = (event.get::<AssistantMessage>(), message) {
            self.stop = logged.stop;
            self.assistant(message);
        } else if let (Some(_), Some(message)) = (event.get::<UserMessage>(), message) {
            self.user(message);
        } else if event.get::<StepStart>().is_some() {
            (self.said, self.thought, self.stop) = Default::default();
        } else if let Some(todos) = event.get::<Todos>() {
            self.send(SessionUpdate::Plan(plan(todos)));
        } else if let Some(recorded) = event.get::<UsageRecorded>() {
            self.usage(&recorded);
        } else if let Some(Notice { text, wait_ms, percent: None, .. }) = event.get() {
            match wait_ms.div_ceil(1000) {
                0 => self.outlet.inform(&text),
                wait => self.outlet.warn(&format!("{text}; trying again in {wait} s")),
            }
        } else if let Some(end) = event.get::<TurnEnd>() {
            self.settle();
            // Live, it is in the prompt's answer.
            if let Some(error) = end.error.filter(|_| self.source == Source::Replay) {
                self.outlet.say(&format!("> {}", escaped(&error.message)));
            }
        } else if event.get::<TurnStart>().is_some() {
            self.settle();
        } else {
            self.calls.event(event).into_iter().for_each(|update| self.send(update));
        }
    }

    /// The call that waits for this approval, once the editor has been shown it.
    pub fn awaiting(&mut self, pending: &Pending) -> Option<ToolCallUpdate> {
        self.calls.awaiting(pending, pending.session == *self.outlet.session.0)
    }

    pub fn fresh_id(&mut self) -> ToolCallId {
        self.calls.unique("question")
    }

    fn send(&self, update: SessionUpdate) {
        if self.source != Source::Unshown {
            self.outlet.update(update);
        }
    }

    fn settle(&mut self) {
        self.calls.settle().into_iter().for_each(|update| self.send(update));
    }

    fn delta(&mut self, AssistantDelta { text, offset, reasoning, .. }: &AssistantDelta) {
        let update = match reasoning {
            true => chunk(self.thought.get_or_insert_default().delta(*offset, text))
                .map(SessionUpdate::AgentThoughtChunk),
            false => chunk(self.said.delta(*offset, text)).map(SessionUpdate::AgentMessageChunk),
        };
        update.into_iter().for_each(|update| self.send(update));
    }

    fn assistant(&mut self, message: &Message) {
        if self.thought.take().is_none() {
            let thoughts = message.parts.iter().filter_map(|part| match part {
                Part::Reasoning(thought) => chunk(Advance::More(&thought.text)),
                _ => None,
            });
            thoughts.for_each(|thought| self.send(SessionUpdate::AgentThoughtChunk(thought)));
        }
        if let Some(rest) = chunk(std::mem::take(&mut self.said).whole(&message.text())) {
            self.send(SessionUpdate::AgentMessageChunk(rest));
        }
        self.calls.expect(message);
    }

    /// Live, the editor shows what the person sent.
    fn user(&self, message: &Message) {
        let say = |block| self.send(SessionUpdate::UserMessageChunk(ContentChunk::new(block)));
        if self.source != Source::Replay {
            return;
        } else if !message.shown.is_empty() {
            return say(message.shown.as_str().into());
        }
        for part in message.parts.iter().filter(|_| message.source.is_empty()) {
            match (part, attach::name(part)) {
                (Part::Media(media), _) if let Some(image) = image(media) => say(image),
                (_, Some(name)) => say(format!("\n\n(attached {name})").into()),
                (Part::Text(text), None) => say(text.text.as_str().into()),
                _ => {}
            }
        }
    }

    /// The protocol's usage is a share of the window, so without that there is none.
    fn usage(&mut self, UsageRecorded { route, request, session, purpose, .. }: &UsageRecorded) {
        let Some(size) = route.context_window.filter(|_| purpose.is_empty()) else { return };
        let used = request.usage.input_tokens.saturating_add(request.usage.output_tokens);
        let usage = UsageUpdate::new(used, size).cost(session.cost.map(|it| Cost::new(it, "USD")));
        match self.source {
            Source::Live => self.send(SessionUpdate::UsageUpdate(usage)),
            _ => self.usage = Some(usage),
        }
    }
}

/// A chunk can't be taken back, so text that was given up is followed by a word on that.
fn chunk(advance: Advance<'_>) -> Option<ContentChunk> {
    let text = match advance {
        Advance::More("") => return None,
        Advance::More(text) => text.to_owned(),
        Advance::Anew(text) => format!("\n\n*({BROKE_OFF})*\n\n{text}"),
    };
    Some(ContentChunk::new(text.into()))
}

fn image(media: &Media) -> Option<ContentBlock> {
    let is_image = media.media_type.starts_with("image/");
    is_image.then(|| ContentBlock::Image(ImageContent::new(&media.data, &media.media_type)))
}

fn plan(todos: Todos) -> Plan {
    let entries = todos.items.into_iter().map(|item| {
        let status = match item.status {
            Progress::Completed => PlanEntryStatus::Completed,
            Progress::InProgress => PlanEntryStatus::InProgress,
            _ => PlanEntryStatus::Pending,
        };
        PlanEntry::new(item.text, PlanEntryPriority::Medium, status)
    });
    Plan::new(entries.collect())
}
