//! Sessions that another session starts and pays for: a subagent's, or a workflow's.

use harness_sdk::prelude::*;

use crate::agent::TurnStatus;
use crate::scope::{SESSION, ScopeExt, WRITER};
use crate::session::{EventData, Opened};

/// Label: the [`Ancestor`]s of this call's session, outermost first, as JSON.
pub const ANCESTORS: &str = "ancestors";
/// Limit: the US dollars that a turn of this call's session may cost, with all its children.
pub const COST: &str = "cost";

record! {
    /// A session above this one.
    #[derive(Clone, PartialEq)]
    pub struct Ancestor {
        /// Its id.
        session: String,
        /// Its writer's token.
        writer: String,
        /// Its workspace.
        workspace: String,
    } optional {
        /// Its [`COST`].
        max_cost: Option<f64>,
    }

    /// `child/started`: a child begins a task. It is logged by the parent, for a follow-up too.
    #[derive(Clone)]
    pub struct ChildStarted {
        /// What the parent calls it.
        id: String,
        /// The child's session.
        session: String,
        /// The parent's. In a fork's log this is another session than the fork.
        parent: String,
        /// The agent's name, or the workflow's.
        name: String,
    } optional {
        /// The call or the workflow's step that asked.
        call: String,
        /// The child's events for this task have higher sequence numbers.
        after: u64,
        /// It works in a worktree of its own.
        worktree: bool,
    }

    /// `child/ended`.
    #[derive(Clone)]
    pub struct ChildEnded {
        /// The child's session.
        session: String,
        /// How its task ended.
        status: TurnStatus,
    }
}

impl EventData for ChildStarted {
    const TYPE: &'static str = "child/started";
}

impl EventData for ChildEnded {
    const TYPE: &'static str = "child/ended";
}

impl Ancestor {
    /// What to [narrow](Context::narrow) a context by, to read or write its log.
    pub fn scope(&self) -> Scope {
        Scope::default().label(SESSION, &self.session).label(WRITER, &self.writer)
    }
}

/// Those of this scope. There are none for a session that a front end began.
pub fn ancestors(scope: &Scope) -> Vec<Ancestor> {
    let listed = scope.labels.get(ANCESTORS).and_then(|json| serde_json::from_str(json).ok());
    listed.unwrap_or_default()
}

/// Whether another session started this scope's.
pub fn is_child(scope: &Scope) -> bool {
    scope.labels.contains_key(ANCESTORS)
}

/// The change of scope that makes `child` the session, below the one of `scope`.
pub fn below(scope: &Scope, child: &Opened) -> Result<Scope> {
    let parent = Ancestor::new(scope.session()?, scope.writer()?, scope.workspace()?);
    let mut all = ancestors(scope);
    all.push(parent.max_cost(scope.limits.get(COST).copied()));
    Ok(child.scope().label(ANCESTORS, serde_json::to_string(&all)?))
}
