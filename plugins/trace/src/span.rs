//! Something that took time.

use harness_sdk::prelude::*;
use harness_seams::llm::Route;
use harness_seams::session::events::Spent;

/// What a span is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A turn of an agent.
    Turn,
    /// A request to a model, with its retries.
    Request,
    /// A tool's call.
    Tool,
    /// The wait for a person's decision.
    Approval,
    /// A hint on a result.
    Reflection,
    /// A task of a child, whose own spans are in its log.
    Child,
    /// A workflow's run, or one resumption of it.
    Workflow,
    /// A workflow's step, or one item of it.
    Step,
}

/// One span. Only its [`Body`] has words of the user, the model or a tool.
#[derive(Clone, Debug)]
pub struct Span {
    /// The sequence number of the event that began it.
    pub seq: u64,
    /// That of the span that it is part of.
    pub parent: Option<u64>,
    /// That of the outermost one in this log.
    pub root: u64,
    /// What it is of.
    pub kind: Kind,
    /// A turn's number, or the name of a model, tool, agent or step.
    pub name: String,
    /// Milliseconds since 1970.
    pub start: u64,
    /// The same.
    pub end: u64,
    /// How it ended, in its event's word; `unfinished` if the log does not say.
    pub status: String,
    /// The code of its error.
    pub error: String,
    /// The id of a call, an approval or a step, or a child's session.
    pub id: String,
    /// A request's model.
    pub route: Option<Route>,
    /// What a request is for, unless it is a step.
    pub purpose: String,
    /// What a request cost.
    pub spent: Option<Spent>,
    /// A child's events for this task have higher sequence numbers.
    pub after: u64,
    /// Empty unless the projector keeps bodies.
    pub body: Body,
}

/// What went in and came out.
#[derive(Clone, Debug, Default)]
pub struct Body {
    /// A prompt, or a call's arguments.
    pub input: String,
    /// An answer, a result, a hint or an error's message.
    pub output: String,
}

impl Span {
    /// Whether it went wrong. A refusal, a skip and a cancel do not count.
    pub fn has_failed(&self) -> bool {
        ["error", "failed", "invalid"].contains(&self.status.as_str())
    }
}
