//! Joins the spans of a session, and of its children's logs, and adds up what they cost.

use std::collections::{HashMap, HashSet, VecDeque};

use harness_sdk::prelude::*;
use harness_seams::llm::Usage;
use harness_seams::session::events::SessionStart;
use harness_seams::session::{Event, Read, Session};

use crate::{Kind, Projector, Span};

/// More than any harness writes, so that a damaged log can't lead in circles.
const MAX_DEPTH: usize = 100;

/// A session or a span, with all that lies below it.
#[derive(Serialize)]
pub struct Node {
    /// `session`, or a span's [`Kind`].
    pub kind: Value,
    /// As in a [`Span`].
    pub name: String,
    /// The session whose log has it. For a child, the child's own.
    pub trace_id: String,
    /// For a session or a child: the session that started it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_trace_id: Option<String>,
    /// As in a [`Span`].
    pub status: String,
    /// As in a [`Span`].
    #[serde(skip_serializing_if = "String::is_empty")]
    pub error: String,
    /// As in a [`Span`].
    #[serde(skip_serializing_if = "String::is_empty")]
    pub purpose: String,
    /// Milliseconds since 1970.
    pub start_ms: u64,
    /// How long it took.
    pub duration_ms: u64,
    /// The model requests in and below it.
    pub requests: u64,
    /// Their tokens.
    pub usage: Usage,
    /// Their cost, or null if any has no known price.
    pub cost: Option<f64>,
    /// As in a [`Body`](crate::Body).
    #[serde(skip_serializing_if = "String::is_empty")]
    pub input: String,
    /// The same.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub output: String,
    /// In order.
    pub children: Vec<Node>,
}

#[derive(Default)]
struct Log {
    caller: Option<String>,
    /// In order, by the span that they are part of.
    spans: HashMap<Option<u64>, Vec<Span>>,
    /// For each child, where each of its tasks begins in its log.
    tasks: HashMap<String, Vec<u64>>,
}

/// The tree of the log that `request` names.
pub async fn read(sessions: &Session, request: Read, keeps_bodies: bool) -> Result<Node> {
    let (id, top) = project(sessions, request, keeps_bodies).await?;
    let mut waiting = VecDeque::from_iter(top.tasks.keys().cloned());
    let (mut logs, mut seen) = (HashMap::from([(id.clone(), top)]), HashSet::from([id.clone()]));
    while let Some(child) = waiting.pop_front() {
        if !seen.insert(child.clone()) {
            continue;
        }
        match project(sessions, Read::new().id(child.clone()), keeps_bodies).await {
            Ok((_, log)) => {
                waiting.extend(log.tasks.keys().cloned());
                logs.insert(child, log);
            }
            Err(error) => tracing::warn!("the trace lacks the child {child}: {}", error.message),
        }
    }
    Ok(Forest(logs).session(&id))
}

async fn project(sessions: &Session, request: Read, keeps_bodies: bool) -> Result<(String, Log)> {
    let (mut id, mut log) = (request.id.clone().unwrap_or_default(), Log::default());
    let (mut batches, mut projector) =
        (sessions.read(request).await?, Projector::new(keeps_bodies));
    while let Some(lines) = batches.try_next().await? {
        for event in lines.iter().filter_map(|line| line.parse::<Event>().ok()) {
            if let Some(start) = event.get::<SessionStart>() {
                (id, log.caller) =
                    (start.id, Some(start.caller).filter(|caller| !caller.is_empty()));
            }
            projector.add(&event);
        }
    }
    projector.abandon();
    let mut spans = projector.take();
    spans.sort_by_key(|span| span.seq);
    for span in spans {
        if span.kind == Kind::Child {
            log.tasks.entry(span.id.clone()).or_default().push(span.after);
        }
        log.spans.entry(span.parent).or_default().push(span);
    }
    Ok((id, log))
}

struct Forest(HashMap<String, Log>);

impl Forest {
    fn session(&self, id: &str) -> Node {
        let children = self.below(id, None, &|_| true, 0);
        let mut node = Node::new(json!("session"), id, children);
        node.parent_trace_id = self.0.get(id).and_then(|log| log.caller.clone());
        node.start_ms = node.children.first().map_or(0, |first| first.start_ms);
        // The time between turns is the person's.
        node.duration_ms = node.children.iter().map(|child| child.duration_ms).sum();
        node.status = node.children.last().map_or("empty".into(), |last| last.status.clone());
        node
    }

    fn below(
        &self,
        id: &str,
        parent: Option<u64>,
        is_wanted: &dyn Fn(u64) -> bool,
        depth: usize,
    ) -> Vec<Node> {
        let spans =
            self.0.get(id).and_then(|log| log.spans.get(&parent)).filter(|_| depth < MAX_DEPTH);
        spans
            .into_iter()
            .flatten()
            .filter(|span| is_wanted(span.seq))
            .map(|span| self.node(id, span, depth + 1))
            .collect()
    }

    fn node(&self, id: &str, span: &Span, depth: usize) -> Node {
        let mut node = if span.kind == Kind::Child {
            let starts =
                self.0.get(id).and_then(|log| log.tasks.get(&span.id)).into_iter().flatten();
            let next = starts.copied().find(|after| *after > span.after).unwrap_or(u64::MAX);
            let children =
                self.below(&span.id, None, &|seq| seq > span.after && seq <= next, depth);
            let node = Node::new(json!(span.kind), &span.id, children);
            let cost = node.cost.filter(|_| self.0.contains_key(&span.id));
            Node { parent_trace_id: Some(id.into()), cost, ..node }
        } else {
            Node::new(json!(span.kind), id, self.below(id, Some(span.seq), &|_| true, depth))
        };
        if span.kind == Kind::Request {
            node.requests = 1;
            (node.usage, node.cost) =
                span.spent.map_or((node.usage, node.cost), |spent| (spent.usage, spent.cost));
        }
        let Span { name, status, error, purpose, body, .. } = span.clone();
        let (start_ms, duration_ms) = (span.start, span.end.saturating_sub(span.start));
        Node {
            name,
            status,
            error,
            purpose,
            start_ms,
            duration_ms,
            input: body.input,
            output: body.output,
            ..node
        }
    }
}

impl Node {
    fn new(kind: Value, trace_id: &str, children: Vec<Self>) -> Self {
        let mut usage = Usage::default();
        children.iter().for_each(|child| usage += child.usage);
        let cost = children.iter().try_fold(0.0, |sum, child| Some(sum + child.cost?));
        let (name, status, error, purpose, input, output) = Default::default();
        Self {
            kind,
            name,
            trace_id: trace_id.into(),
            parent_trace_id: None,
            status,
            error,
            purpose,
            start_ms: 0,
            duration_ms: 0,
            requests: children.iter().map(|child| child.requests).sum(),
            usage,
            cost: cost.map(|dollars: f64| (dollars * 1e9).round() / 1e9),
            input,
            output,
            children,
        }
    }
}
