//! What tools there are, and where they come from.

use harness_sdk::List;
use harness_sdk::prelude::*;

use super::{Decision, Offered, Output, ToolUse};
use crate::claim::Claim;

/// Every tool. [`Tool`](super::Tool) is the usual way to add one.
pub struct Catalog;

impl List for Catalog {
    const NAME: &'static str = "tools/catalog";
    type Item = ToolEntry;
}

/// Handlers that find more tools for a scope, as on a server. Each is asked for every snapshot, and
/// bounds its own wait. The registry makes the names and schemas legal, and none of these tools takes
/// the name of one in [`Catalog`].
pub struct Sources;

impl List for Sources {
    const NAME: &'static str = "tools/sources";
    type Item = Handler<(), Vec<Toolset>>;
}

/// Policies that ask before every call of some tools. Each answers with the names of those.
pub struct AlwaysAsked;

impl List for AlwaysAsked {
    const NAME: &'static str = "tools/always-asked";
    type Item = Handler<Vec<Offered>, Vec<String>>;
}

/// Stands between a namespace and a tool's own name in its full name.
pub const NAMESPACE_SEPARATOR: &str = "__";

/// What other agents put before a full name, in the rules and hooks that people bring along. No
/// full name begins so.
pub const FOREIGN_PREFIX: &str = "mcp__";

/// The tools by which the model searches, inspects and invokes deferred ones. They are in no list.
pub const DISCOVERY: [&str; 3] = ["tool_search", "tool_inspect", "tool_invoke"];

/// Predicates that may hide any tool from a turn. One that fails hides the tool.
pub struct Filters;

impl List for Filters {
    const NAME: &'static str = "tools/filters";
    type Item = Filter;
}

/// What each policy does to a tool's calls, in words, for `tools explain`.
pub struct Explainers;

impl List for Explainers {
    const NAME: &'static str = "tools/explainers";
    type Item = Explainer;
}

/// What a tool can do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Effect {
    /// It changes nothing, so it may run beside other such calls.
    Read,
    /// It creates or changes files, and only through `fs`.
    Edit,
    /// It deletes files, and only through `fs`.
    Delete,
    /// It only hands work to a child, whose own calls are checked. It may run beside reads.
    Delegate,
    /// Anything at all.
    #[default]
    #[serde(other)]
    Any,
}

impl Effect {
    /// Whether the call itself may change something.
    pub fn changes(self) -> bool {
        !matches!(self, Self::Read | Self::Delegate)
    }
}

/// Whether a tool leaves the request, to be found by a search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Deferral {
    /// It leaves when that saves more than the search costs.
    Auto,
    /// It always leaves.
    Always,
    /// It stays.
    #[default]
    #[serde(other)]
    Never,
}

/// How far a tool's usual call gets by itself. Each state includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// A row added it, but it is not in the snapshot.
    Registered,
    /// The model is offered it, but its calls are refused.
    Visible,
    /// A call runs once someone approves it.
    Callable,
    /// A call runs unasked.
    Executable,
}

record! {
    /// A tool as the model sees it.
    #[derive(Clone, PartialEq)]
    pub struct ToolSpec {
        /// 1 to 64 letters, digits, `_` and `-`.
        name: String,
        /// What it does, and when to use it.
        description: String,
        /// The JSON Schema of its arguments.
        parameters: Value,
    }

    /// A tool is hidden while nothing provides this service, or while this list is empty.
    #[derive(Clone, PartialEq)]
    pub struct Want {
        /// Why it is hidden then.
        reason: String,
    } optional {
        /// The service's name.
        service: String,
        /// A method of it, which takes nothing and must answer with a list that is not empty.
        method: String,
        /// The list's name.
        list: String,
        /// What that list must hold, if not just anything.
        item: Value,
    }

    /// A registered tool.
    #[derive(Clone)]
    pub struct ToolEntry {
        /// What the model sees.
        spec: ToolSpec,
        /// Runs it. An error becomes a result that the model reads.
        run: Handler<ToolUse, Output>,
    } optional {
        /// What it can do.
        effect: Effect,
        /// The argument that says what a call acts on, such as `path` or `command`.
        subject: String,
        /// Says what a call would touch. An error refuses the call before anyone is asked.
        claims: Option<Handler<ToolUse, Vec<Claim>>>,
        /// Tools without which it is of no use. It is hidden whenever one of them is.
        requires: Vec<String>,
        /// What else it is of no use without. The registry looks, so the plugin need not load.
        wants: Vec<Want>,
        /// Asked for each snapshot: answers with the reason to hide it, or with `None`.
        hide: Option<Handler<(), Option<String>>>,
        /// How many seconds a call may run, in place of the registry's limit. 0 means no limit.
        timeout_s: Option<u64>,
        /// Gives what a call would change as a unified diff, when the person is to be asked.
        preview: Option<Handler<ToolUse, String>>,
        /// Whether it leaves the request.
        deferral: Deferral,
        /// Every call needs approval, whatever rule allows it. Such a tool is never deferred.
        always_asks: bool,
        /// If it is set, only a scope with this [`PURPOSE`](crate::scope::PURPOSE) has the tool, and has
        /// it in place of any other of its name.
        purpose: String,
    }

    /// The tools of one origin, such as a server.
    #[derive(Clone)]
    pub struct Toolset {
        /// Any text that no other set of this scope has. It begins each tool's full name.
        namespace: String,
        /// A JSON array of [`Found`]. Give the same blob until they change: it is read only once.
        tools: Blob,
        /// Runs one. The call has the tool's own name, whatever the model knows it by.
        run: Handler<ToolUse, Output>,
    } optional {
        /// What the set is for, in a line.
        summary: String,
    }

    /// A tool of a [`Toolset`], as its origin describes it.
    #[derive(Clone, PartialEq)]
    pub struct Found {
        /// Its own name, which may be any text.
        name: String,
        /// What it does.
        description: String,
        /// The JSON Schema of its arguments, fit for a model or not.
        parameters: Value,
    } optional {
        /// What it can do.
        effect: Effect,
        /// Whether it leaves the request.
        deferral: Deferral,
        /// As [`ToolEntry::always_asks`].
        always_asks: bool,
        /// As [`ToolEntry::timeout_s`].
        timeout_s: Option<u64>,
        /// The reason why it is not to be offered, if there is one.
        hidden: String,
    }

    /// A predicate on every tool.
    pub struct Filter {
        /// What `tools explain` calls it.
        name: String,
        /// Answers with the reason to hide the tool, or with `None`.
        hide: Handler<Offered, Option<String>>,
    }

    /// One policy's account of itself.
    pub struct Explainer {
        /// Answers for one tool.
        explain: Handler<Offered, Explanation>,
    }

    /// What a policy does to the calls of one tool.
    #[derive(Clone, Default)]
    pub struct Explanation {} optional {
        /// What is checked before a call runs, in order, a line each.
        before: Vec<String>,
        /// What is done to its result.
        after: Vec<String>,
        /// The ruling on a usual call in this scope, if this policy makes one.
        usual: Option<Decision>,
        /// From a front end: whom it would ask for approval, or why it can't.
        asks: String,
    }

    /// One tool's state, and why.
    #[derive(Clone)]
    pub struct Standing {
        /// Its name.
        name: String,
        /// The row that adds it.
        row: String,
        /// How far its usual call gets.
        state: State,
        /// What keeps it from the next state, or lets it run.
        reason: String,
    } optional {
        /// What it can do.
        effect: Effect,
        /// Tools without which it is hidden.
        requires: Vec<String>,
        /// The checks that a call meets, in order, a line each.
        before: Vec<String>,
        /// What is done to its result.
        after: Vec<String>,
        /// See [`ToolUse::full_name`].
        full_name: String,
        /// It is not in the request.
        deferred: bool,
        /// What was changed to make it legal, and why it is deferred or is not; a line each.
        notes: Vec<String>,
    }
}
