//! What the MCP plugins, and front ends that bring servers, know of each other.

pub mod auth;
pub mod client;
pub mod server;

use std::collections::BTreeMap;

use harness_sdk::prelude::*;

use server::Server;

service! {
    /// Keeps the servers of each scope running, and offers what they have.
    pub struct Mcp = "mcp" version 1;
    pub trait McpProvider {
        /// Gives the scope's session these servers too, in place of those that it was given before
        /// and of configured ones with the same names. With none, it stops them. Their values are
        /// taken as they are, with no `${VAR}` expanded. It does not wait for them to start.
        fn attach(Attached) -> ();
        /// The scope's servers, by name.
        fn servers(Inquiry) -> Vec<Standing>;
    }
}

/// How a server is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// Its config turns it off.
    Disabled,
    /// Nothing has needed it yet.
    Idle,
    /// It has not answered yet.
    Starting,
    /// It answers.
    Ready,
    /// It wants the person to sign in.
    NeedsLogin,
    /// It could not start, or has died.
    #[serde(other)]
    Failed,
}

record! {
    /// One session's own servers.
    #[derive(Clone, Default)]
    pub struct Attached {} optional {
        /// By name.
        servers: BTreeMap<String, Server>,
    }

    /// Asks after servers.
    #[derive(Clone, Default)]
    pub struct Inquiry {} optional {
        /// Only this one.
        name: Option<String>,
        /// First try each that is not ready, and wait this long for them all.
        wait_ms: u64,
    }

    /// One server's state.
    #[derive(Clone)]
    pub struct Standing {
        /// Its name in the config.
        name: String,
        /// How it is doing.
        state: State,
        /// Its command or address, without secrets.
        endpoint: String,
    } optional {
        /// The protocol revision that it last spoke.
        revision: String,
        /// How many tools it last had.
        tools: usize,
        /// How many prompts.
        prompts: usize,
        /// Its last error, which may be from an earlier run.
        error: Option<Error>,
        /// When that was, in RFC 3339 form.
        error_time: String,
        /// What signing in to it takes. Set for an HTTP server.
        account: Option<auth::Account>,
        /// [`Server::note`].
        note: String,
    }
}
