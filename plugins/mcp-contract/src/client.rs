//! One connection to one server. Parameters and results are the protocol's own JSON.

use std::collections::BTreeMap;

use harness_sdk::prelude::*;

use crate::auth::Account;

service! {
    /// Speaks the protocol, in whichever revision a server knows.
    pub struct McpClient = "mcp-client" version 1;
    pub trait McpClientProvider {
        /// Starts or reaches a server, and answers once it has. There is no time limit: cancelling or
        /// dropping the call ends the server. A failure has the end of its stderr.
        fn connect(Endpoint) -> Connection;
    }
}

/// The code of an error that the server answered with. `details.code` is its JSON-RPC code.
pub const REFUSED: &str = "mcp_refused";

/// Where a server is, with every variable expanded.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Endpoint {
    /// A program to run.
    Stdio(Program),
    /// An address to reach.
    Http(Address),
}

/// Something that a server did unasked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// Its tools have changed.
    ToolsChanged,
    /// Its prompts have.
    PromptsChanged,
    /// Its resources have.
    ResourcesChanged,
    /// It logged this, wrote it to stderr, or wrote it to stdout where a message belongs.
    Logged {
        /// One line, of bounded length.
        line: String,
    },
    /// The connection is over. Nothing follows.
    Closed {
        /// Why.
        error: Error,
    },
    /// An event of a later version, to be skipped.
    #[serde(other)]
    Unknown,
}

record! {
    /// A server that is a program.
    #[derive(Clone)]
    pub struct Program {
        /// Its path, or a name to find in `PATH`.
        command: String,
        /// The absolute folder where it starts.
        folder: String,
    } optional {
        /// Its arguments.
        args: Vec<String>,
        /// Its variables, beside the few that every program needs. It inherits no others.
        env: BTreeMap<String, Secret>,
        /// Run it through `shell`, and so in the scope's sandbox and world, not on this machine.
        sandboxed: bool,
        /// The folders to name if it asks for roots, unless its arguments end in a folder.
        roots: Vec<String>,
        /// Gets each line of its stderr at once, also before it has answered. Without this, the
        /// lines are events.
        log: Option<Handler<String, ()>>,
    }

    /// A server at a URL.
    #[derive(Clone)]
    pub struct Address {
        /// The URL.
        url: String,
    } optional {
        /// Sent with every request, and to no other origin.
        headers: BTreeMap<String, Secret>,
        /// It has the HTTP+SSE transport of 2024-11-05. Without this, that is tried second.
        sse: bool,
        /// Unless `headers` has `Authorization`, whose token to send.
        account: Option<Account>,
    }

    /// A server that has answered.
    pub struct Connection {
        /// The protocol revision in use.
        revision: String,
        /// Sends a request, and gives its `result`. It has no time limit; a cancel or a drop tells the
        /// server. It fails with [`REFUSED`], with [`NEEDS_LOGIN`](crate::auth::NEEDS_LOGIN), with
        /// `unavailable` if the request was never sent, or with `unknown_outcome`.
        request: Handler<Request, Value>,
        /// Dropping this ends the connection, and every process of the server.
        events: Stream<Event>,
    } optional {
        /// Its `capabilities`.
        capabilities: Value,
        /// Its `serverInfo`.
        info: Value,
        /// Its `instructions`.
        instructions: String,
    }

    /// One request. A list's pages are one request each.
    #[derive(Clone)]
    pub struct Request {
        /// Such as `tools/call`.
        method: String,
        /// An object, without `_meta`.
        params: Value,
    } optional {
        /// For `tools/call`: the tool's `inputSchema`, which may put arguments in headers.
        input_schema: Value,
        /// Gets the `params` of each progress notification.
        progress: Option<Handler<Value, ()>>,
        /// Gets the `params` of each `elicitation/create` that this request causes, in the context
        /// of this call, and gives its `result`. Without this, they are declined.
        elicit: Option<Handler<Value, Value>>,
    }
}
