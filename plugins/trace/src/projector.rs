//! Opens and closes spans as the events come.

use std::collections::{BTreeMap, HashMap};

use harness_sdk::prelude::*;
use harness_seams::child::{ChildEnded, ChildStarted};
use harness_seams::llm::Route;
use harness_seams::message::Message;
use harness_seams::session::Event;
use harness_seams::session::events::{
    ApprovalAbandoned, ApprovalDecided, ApprovalRequested, AssistantMessage, Reflection,
    RequestError, RequestHeader, Spent, ToolCalled, ToolFinished, TurnEnd, TurnStart,
    UsageRecorded, UserMessage,
};
use harness_seams::workflow::{WorkflowEnd, WorkflowStart, WorkflowStepEnd, WorkflowStepStart};

use crate::{Body, Kind, Span};

const UNFINISHED: &str = "unfinished";
const MAX_BODY_BYTES: usize = 32 << 10;

/// Follows one session.
#[derive(Default)]
pub struct Projector {
    keeps_bodies: bool,
    /// By sequence number. The first is the outermost.
    open: BTreeMap<u64, Span>,
    closed: Vec<Span>,
    /// When the session's own last event was, which is when a request that follows began.
    last: u64,
    route: Option<Route>,
    /// A step's request whose cost is logged, and whose message is yet to be.
    answered: Option<Span>,
    /// What was said since the last request.
    said: String,
    /// The arguments of the model's last calls, by their ids.
    arguments: HashMap<String, String>,
}

impl Projector {
    /// With `keeps_bodies`, spans have prompts, arguments and results.
    pub fn new(keeps_bodies: bool) -> Self {
        Self { keeps_bodies, ..Self::default() }
    }

    /// Takes in the next logged event.
    pub fn add(&mut self, event: &Event) {
        let recorded = event.get::<UsageRecorded>();
        // A child's request is a span of its own log, and may come at any time in this one.
        if recorded.as_ref().is_some_and(|recorded| !recorded.child.is_empty()) {
            return;
        }
        match event.kind.split('/').next().unwrap_or_default() {
            "child" => return self.child(event),
            "turn" | "workflow" => self.frame(event),
            "tool" | "reflection" => self.call(event),
            "approval" => self.approval(event),
            _ => self.request(event, recorded),
        }
        self.last = event.time;
    }

    /// The spans that have ended since the last call.
    pub fn take(&mut self) -> Vec<Span> {
        std::mem::take(&mut self.closed)
    }

    /// The span that began at this sequence number, while it is open.
    pub fn open(&self, seq: u64) -> Option<&Span> {
        self.open.get(&seq)
    }

    /// Whether nothing is under way.
    pub fn is_idle(&self) -> bool {
        self.open.is_empty() && self.answered.is_none()
    }

    /// Closes what is open, as at the end of a log that a crash cut short.
    pub fn abandon(&mut self) {
        self.closed.extend(self.answered.take());
        let open = std::mem::take(&mut self.open).into_values();
        self.closed.extend(open.map(|span| Span { end: self.last.max(span.start), ..span }));
    }

    fn frame(&mut self, event: &Event) {
        if let Some(start) = event.get::<TurnStart>() {
            self.abandon();
            self.begin(event, Kind::Turn, &start.turn.to_string(), "", None);
        } else if let Some(start) = event.get::<WorkflowStart>() {
            self.abandon();
            let input = self.kept(|| json!(start.inputs).to_string());
            let name = start.file.rsplit('/').next().unwrap_or_default();
            self.begin(event, Kind::Workflow, name, "", None).body.input = input;
        } else if let Some(WorkflowStepStart { step, .. }) = event.get() {
            let whole = step.split_once('[').and_then(|(whole, _)| self.find(Kind::Step, whole));
            self.begin(event, Kind::Step, &step, &step, whole);
        } else if let Some(end) = event.get::<WorkflowStepEnd>() {
            if self.find(Kind::Step, &end.step).is_none() {
                self.begin(event, Kind::Step, &end.step, &end.step, None);
            }
            let text = || {
                if end.error.is_empty() {
                    end.output.as_str().map_or_else(|| end.output.to_string(), Into::into)
                } else {
                    end.error.clone()
                }
            };
            let output = self.kept(text);
            self.end(event, self.find(Kind::Step, &end.step), word(&end.status), output);
        } else if let Some((status, error)) = ending(event) {
            let Some((_, mut root)) = self.open.pop_first() else { return };
            (root.end, root.status) = (event.time.max(root.start), status);
            if let Some(error) = error {
                (root.error, root.body.output) =
                    (error.code.clone(), self.kept(|| error.message.clone()));
            }
            self.abandon();
            self.closed.push(root);
        }
    }

    fn request(&mut self, event: &Event, recorded: Option<UsageRecorded>) {
        if let Some(header) = event.get::<RequestHeader>() {
            self.route = Some(header.route);
        } else if let (Some(UserMessage { .. }), Some(message)) = (event.get(), &event.message) {
            let text = self.kept(|| message.text());
            if let Some(turn) = self
                .open
                .values_mut()
                .next()
                .filter(|it| it.body.input.is_empty() && message.source.is_empty())
            {
                turn.body.input.clone_from(&text);
            }
            self.hear(&text);
        } else if let Some(recorded) = recorded {
            self.closed.extend(self.answered.take());
            let span = Span {
                purpose: recorded.purpose,
                ..self.requested(event, Some(recorded.route), Some(recorded.request))
            };
            if span.purpose.is_empty() {
                self.answered = Some(span)
            } else {
                self.closed.push(span)
            }
        } else if let (Some(logged), Some(message)) =
            (event.get::<AssistantMessage>(), &event.message)
        {
            self.answer(event, &logged, message);
        } else if let Some(RequestError { error, .. }) = event.get() {
            let body =
                Body { input: self.said.clone(), output: self.kept(|| error.message.clone()) };
            let span = self.requested(event, self.route.clone(), None);
            self.closed.push(Span {
                status: "error".into(),
                error: error.code.clone(),
                body,
                ..span
            });
        }
    }

    fn answer(&mut self, event: &Event, logged: &AssistantMessage, message: &Message) {
        let mut span = self.answered.take().unwrap_or_else(|| {
            let route = message.origin.as_ref().map(|by| Route::new(&by.provider, &by.model));
            self.requested(
                event,
                route.or(self.route.clone()),
                logged.usage.map(|usage| Spent::new(usage, None)),
            )
        });
        span.status = match logged.stop {
            _ if message.calls().next().is_some() => "tool_calls".into(),
            Some(stop) => word(&stop),
            None => "cancelled".into(),
        };
        span.body =
            Body { input: std::mem::take(&mut self.said), output: self.kept(|| message.text()) };
        if let Some(turn) = self.open.values_mut().next() {
            turn.body.output.clone_from(&span.body.output);
        }
        let calls = message.calls().filter(|_| self.keeps_bodies);
        self.arguments =
            calls.map(|call| (call.id.clone(), self.kept(|| call.arguments.clone()))).collect();
        self.closed.push(span);
    }

    fn requested(&self, event: &Event, route: Option<Route>, spent: Option<Spent>) -> Span {
        let name = route.as_ref().map_or("", |route| &route.model);
        let span = self.span(event, Kind::Request, name, "", None);
        let start = if self.open.is_empty() { event.time } else { self.last.min(event.time) };
        Span { start, status: "end".into(), route, spent, ..span }
    }

    fn call(&mut self, event: &Event) {
        if let Some(call) = event.get::<ToolCalled>() {
            let written = self.arguments.remove(&call.id).unwrap_or_default();
            let input = call.arguments.as_ref().map_or(written, |it| self.kept(|| it.to_string()));
            self.begin(event, Kind::Tool, &call.name, &call.id, self.owner(&call.id)).body.input =
                input;
        } else if let Some(result) = event.get::<ToolFinished>() {
            let told = event.message.iter().flat_map(Message::results).map(|it| it.text.as_str());
            let output = self.kept(|| told.collect());
            self.hear(&output);
            self.end(event, self.find(Kind::Tool, &result.id), word(&result.status), output);
        } else if let Some(Reflection { call, cause, hint, .. }) = event.get() {
            let body = Body { input: String::new(), output: self.kept(|| hint) };
            let span = self.span(event, Kind::Reflection, &cause, &call, None);
            self.closed.push(Span { status: "ok".into(), body, ..span });
        }
    }

    fn approval(&mut self, event: &Event) {
        if let Some(asked) = event.get::<ApprovalRequested>() {
            let input = self.kept(|| asked.reason.clone());
            self.begin(event, Kind::Approval, &asked.name, &asked.id, self.owner(&asked.call))
                .body
                .input = input;
        } else if let Some(decided) = event.get::<ApprovalDecided>() {
            let (status, output) = (
                if decided.approved { "approved" } else { "denied" },
                self.kept(|| decided.reason.clone()),
            );
            self.end(event, self.find(Kind::Approval, &decided.id), status.into(), output);
        } else if let Some(abandoned) = event.get::<ApprovalAbandoned>() {
            self.end(
                event,
                self.find(Kind::Approval, &abandoned.id),
                "abandoned".into(),
                String::new(),
            );
        }
    }

    fn child(&mut self, event: &Event) {
        if let Some(started) = event.get::<ChildStarted>() {
            self.begin(
                event,
                Kind::Child,
                &started.name,
                &started.session,
                self.owner(&started.call),
            )
            .after = started.after;
        } else if let Some(ended) = event.get::<ChildEnded>() {
            self.end(
                event,
                self.find(Kind::Child, &ended.session),
                word(&ended.status),
                String::new(),
            );
        }
    }

    /// The open call with this id, or else the workflow's step that the id begins with.
    fn owner(&self, call: &str) -> Option<u64> {
        self.find(Kind::Tool, call).or_else(|| self.find(Kind::Step, call.split('#').next()?))
    }

    fn find(&self, kind: Kind, id: &str) -> Option<u64> {
        self.open.values().rfind(|span| span.kind == kind && span.id == id).map(|span| span.seq)
    }

    fn span(&self, event: &Event, kind: Kind, name: &str, id: &str, parent: Option<u64>) -> Span {
        let root = self.open.keys().next().copied();
        Span {
            seq: event.seq,
            parent: parent.or(root),
            root: root.unwrap_or(event.seq),
            kind,
            name: name.into(),
            start: event.time,
            end: event.time,
            status: UNFINISHED.into(),
            error: String::new(),
            id: id.into(),
            route: None,
            purpose: String::new(),
            spent: None,
            after: 0,
            body: Body::default(),
        }
    }

    fn begin(
        &mut self,
        event: &Event,
        kind: Kind,
        name: &str,
        id: &str,
        parent: Option<u64>,
    ) -> &mut Span {
        let span = self.span(event, kind, name, id, parent);
        self.open.entry(event.seq).or_insert(span)
    }

    fn end(&mut self, event: &Event, seq: Option<u64>, status: String, output: String) {
        if let Some(mut span) = seq.and_then(|seq| self.open.remove(&seq)) {
            (span.end, span.status, span.body.output) =
                (event.time.max(span.start), status, output);
            self.closed.push(span);
        }
    }

    fn hear(&mut self, text: &str) {
        if !text.is_empty() && self.said.len() < MAX_BODY_BYTES {
            self.said.extend([if self.said.is_empty() { "" } else { "\n\n" }, text]);
        }
    }

    fn kept(&self, text: impl FnOnce() -> String) -> String {
        let mut text = if self.keeps_bodies { text() } else { String::new() };
        text.truncate(text.floor_char_boundary(MAX_BODY_BYTES));
        text
    }
}

fn ending(event: &Event) -> Option<(String, Option<Error>)> {
    let of_turn = event.get::<TurnEnd>().map(|end| (end.status, end.error));
    let (status, error) =
        of_turn.or_else(|| event.get::<WorkflowEnd>().map(|end| (end.status, end.error)))?;
    Some((word(&status), error))
}

fn word(status: &impl Serialize) -> String {
    json!(status).as_str().unwrap_or(UNFINISHED).into()
}
