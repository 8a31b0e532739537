//! Tools: how a plugin offers one, and the guarded pipeline that runs it.

mod typed;

use harness_sdk::List;
use harness_sdk::hook::Waterfall;
use harness_sdk::prelude::*;

pub use typed::{Call, Tool};

use crate::claim::Claim;
use crate::message::{Media, ToolCall};

service! {
    /// The registry.
    pub struct Tools = "tools" version 1;
    pub trait ToolsProvider {
        /// The tools that this call's scope can see now. The snapshot never changes.
        fn snapshot(()) -> Snapshot;
        /// For a running call that finds it needs more, such as another host: takes these claims
        /// alone through the policies, approval and guards. Fails with `denied`, and says why.
        fn permit(ToolUse) -> ();
    } optional {
        /// Every registered tool, with its state in this call's scope. It runs none of them.
        fn survey(()) -> Vec<Standing>;
    }
}

/// Every tool. [`Tool`] is the usual way to add one.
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

/// Label: a [`Script`], as JSON. It marks one call as a program's, and not a model's.
pub const SCRIPT: &str = "script";

/// The name of the guard by which a policy plugin shows that it is running.
pub const POLICY_GUARD: &str = "policy";

/// Checks that run after approval and can only deny. One that fails denies too.
pub struct Guards;

impl List for Guards {
    const NAME: &'static str = "tools/guards";
    type Item = Guard;
}

/// Wraps a tool's [`claims`](ToolEntry::claims) handler, or the lack of one. An error refuses the call.
pub struct Claiming;

impl Waterfall for Claiming {
    const NAME: &'static str = "tools/claims";
    type Input = ToolUse;
    type Output = Vec<Claim>;
}

/// Decides whether a call may run. At its end, reads, edits and sandboxed commands are allowed
/// unless they claim something beyond the boundary, and all else asks.
/// A change to the input is ignored, and an error denies.
pub struct PreExecute;

impl Waterfall for PreExecute {
    const NAME: &'static str = "tools/pre-execute";
    type Input = ToolUse;
    type Output = Decision;
}

/// Wraps the tool itself. The tool runs at most once, with the arguments that were approved.
pub struct Execute;

impl Waterfall for Execute {
    const NAME: &'static str = "tools/execute";
    type Input = ToolUse;
    type Output = Output;
}

/// May change a result before it is logged. An error withholds the result.
pub struct PostExecute;

impl Waterfall for PostExecute {
    const NAME: &'static str = "tools/post-execute";
    type Input = Finished;
    type Output = Output;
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

/// A policy's ruling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It may run.
    Allow,
    /// The person decides.
    Ask,
    /// It may not run.
    #[serde(other)]
    Deny,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It did its work.
    #[default]
    Ok,
    /// It never ran: no such tool, or bad arguments.
    Invalid,
    /// It never ran: a policy or the person refused.
    Denied,
    /// The turn was cancelled, or the process died, before it finished.
    Interrupted,
    /// It ran and failed.
    #[serde(other)]
    Error,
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

    /// A call whose arguments fit the tool's schema.
    #[derive(Clone, PartialEq)]
    pub struct ToolUse {
        /// The model's id for it.
        id: String,
        /// The tool.
        name: String,
        /// A JSON object.
        arguments: Value,
    } optional {
        /// What the tool can do.
        effect: Effect,
        /// The name of the argument that says what it acts on.
        subject: String,
        /// What it would touch.
        claims: Vec<Claim>,
        /// `NAMESPACE__NAME` for a tool of a [`Toolset`]. Unlike `name`, no other tool can change it.
        full_name: String,
        /// See [`ToolEntry::always_asks`].
        always_asks: bool,
    }

    /// A call whose result a program reads. A tool that knows of this gives the result as `data` in
    /// its details, whole and with no notes, or fails. One that had to cut it sets `cut` there.
    #[derive(Clone)]
    pub struct Script {
        /// The call's id.
        call: String,
    } optional {
        /// Variables for a command.
        env: std::collections::BTreeMap<String, String>,
    }

    /// A call's result.
    #[derive(Clone, PartialEq)]
    pub struct Output {
        /// What the model reads.
        text: String,
    } optional {
        /// How it ended.
        status: Status,
        /// Logged for front ends and plugins. The model does not see it. A search sets `empty` if it
        /// found nothing, or `relevance` to that of its best hit, from 0 to 1. A call that polls sets
        /// `waiting` while what it waits for goes on.
        details: Value,
        /// Images and PDFs for the model.
        media: Vec<Media>,
        /// Compaction keeps it unchanged.
        pinned: bool,
    }

    /// A call and its result.
    #[derive(Clone)]
    pub struct Finished {
        /// What ran.
        call: ToolUse,
        /// What it gave.
        output: Output,
    }

    /// What [`PreExecute`] decided.
    #[derive(Clone, PartialEq)]
    pub struct Decision {
        /// The ruling.
        verdict: Verdict,
    } optional {
        /// Why: for the person if it asks, for the model if it denies.
        reason: String,
        /// If it asks: the allow rules that an answer of "this session" or "always" would add.
        rules: Vec<String>,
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

    /// A last check before a call runs.
    pub struct Guard {
        /// The name by which a profile can demand it.
        name: String,
        /// Answers with the reason to deny, or with `None`.
        check: Handler<ToolUse, Option<String>>,
    }

    /// The tools of one turn.
    #[derive(Clone)]
    pub struct Snapshot {
        /// What the loop must know of each.
        tools: Vec<Offered>,
        /// A JSON array of [`ToolSpec`], for those that are not deferred.
        specs: Blob,
        /// Takes one of the model's calls through the whole pipeline. A refusal, or a failure
        /// of the tool, is an [`Output`] too.
        execute: Handler<ToolCall, Output>,
    } optional {
        /// Set if a call may stand for another, as one of `tool_invoke` does. Gives that other, with
        /// the same id, or else the call itself.
        resolve: Option<Handler<ToolCall, ToolCall>>,
        /// What the prompt is to say of the deferred tools.
        guide: String,
    }

    /// One tool of a snapshot.
    #[derive(Clone)]
    pub struct Offered {
        /// Its name.
        name: String,
    } optional {
        /// What it can do.
        effect: Effect,
        /// The name of the argument that says what a call acts on.
        subject: String,
        /// See [`ToolUse::full_name`].
        full_name: String,
        /// See [`ToolEntry::always_asks`].
        always_asks: bool,
    }
}

impl ToolUse {
    /// The text of the argument that `subject` names, if it names one.
    pub fn subject_text(&self) -> Option<&str> {
        self.arguments.get(&self.subject).filter(|_| !self.subject.is_empty())?.as_str()
    }

    /// Whether `argument` is the one that `subject` names.
    pub fn is_subject(&self, argument: &str) -> bool {
        !argument.is_empty() && argument == self.subject
    }
}

impl Offered {
    /// Whether any of `keys` is its name or full name, or the start of one and a `*`.
    pub fn is_among(&self, keys: &[String]) -> bool {
        let names = || [&self.name, &self.full_name].into_iter().filter(|name| !name.is_empty());
        keys.iter().any(|key| match key.strip_suffix('*') {
            Some(start) => names().any(|name| name.starts_with(start)),
            None => names().any(|name| name == key),
        })
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<&str> for Output {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}
