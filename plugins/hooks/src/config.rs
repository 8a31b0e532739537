//! Hooks as the user writes them.

use harness_sdk::prelude::*;

/// Programs to run at fixed points. Each gets JSON on its input, and objects by a status other than 0.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Config {
    /// Run before a call that is allowed. One that objects, or fails to run, denies it.
    #[schemars(extend("x-accumulate" = true))]
    pub before_tool: Vec<Entry>,
    /// Run after a call. An objection is added to its result.
    #[schemars(extend("x-accumulate" = true))]
    pub after_tool: Vec<Entry>,
    /// Run when the agent is done. An objection sends it back to work.
    #[schemars(extend("x-accumulate" = true))]
    pub turn_end: Vec<Entry>,
}

/// One hook.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct Entry {
    /// A line for the shell, or a program and its arguments, of which `{file}` is the call's file.
    pub command: Command,
    /// Only for these tools; `*` is any text. At a turn's end: only if one of them ran.
    #[serde(default)]
    pub tools: Vec<String>,
    /// Only for calls on these files, such as `*.rs` or `src/**`.
    #[serde(default)]
    pub files: Vec<String>,
    /// How many seconds it may run. Default: 60, and 600 at a turn's end.
    #[schemars(range(min = 1, max = 86_400))]
    pub timeout_s: Option<u64>,
    /// Run it outside the sandbox, with all your rights.
    #[serde(default)]
    pub unsandboxed: bool,
    /// The files that it is made of, which the agent may not change. Default: the scripts that it names.
    pub protect: Option<Vec<String>>,
    /// After a tool: its objection takes the place of the result.
    #[serde(default)]
    pub withhold: bool,
    /// At a turn's end: how often in one turn it may send the agent back. Default: 3.
    #[schemars(range(max = 100))]
    pub max_retries: Option<u32>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Command {
    Line(String),
    List(Vec<String>),
}
