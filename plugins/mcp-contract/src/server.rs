//! One server's config. It takes the spellings of other programs, so that theirs can be pasted.

use std::collections::BTreeMap;

use harness_sdk::prelude::*;

/// One MCP server: a `command` to run, or a `url` to reach.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Server {
    /// `stdio`, `http` or `sse`. Default: what `command` or `url` implies.
    #[serde(rename = "type")]
    pub transport: Option<String>,
    /// The program.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Variables to give it.
    pub env: BTreeMap<String, Secret>,
    /// Where it starts. Default: the workspace.
    pub cwd: Option<String>,
    /// The address of an HTTP server.
    pub url: Option<String>,
    /// Headers to send it.
    pub headers: BTreeMap<String, Secret>,
    /// How to sign in to it.
    pub oauth: crate::auth::Settings,
}
