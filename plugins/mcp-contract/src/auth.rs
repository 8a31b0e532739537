//! OAuth for HTTP servers.

use harness_sdk::prelude::*;

service! {
    /// Signs in to servers, and keeps their tokens.
    pub struct McpAuth = "mcp-auth" version 1;
    pub trait McpAuthProvider {
        /// The bearer token to send, refreshed if need be; `None` if there is none and the server
        /// has not refused. It never asks the person: where that would take it, it fails with
        /// [`NEEDS_LOGIN`].
        fn token(Wanted) -> Option<Secret>;
        /// Takes the person through signing in, and stores the tokens.
        fn login(Login) -> ();
        /// Forgets the tokens. Answers whether there were any.
        fn logout(Account) -> bool;
    }
}

/// The code of a failure that signing in would mend.
pub const NEEDS_LOGIN: &str = "needs_login";

/// How to sign in, for a server that does not register clients by itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Settings {
    /// A client that was registered beforehand, or the URL of a client metadata document.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<Secret>,
    /// The scopes to ask for. Default: those that the server names.
    pub scopes: Vec<String>,
    /// The loopback port that the browser comes back to. Default: any.
    pub callback_port: Option<u16>,
}

record! {
    /// The person's account at one server.
    #[derive(Clone, PartialEq)]
    pub struct Account {
        /// The server's name in the config, for messages.
        name: String,
        /// Its URL. A token is only ever given for the URL that it was issued for.
        url: String,
    } optional {
        /// From the config.
        settings: Settings,
    }

    /// Asks for a token.
    #[derive(Clone)]
    pub struct Wanted {
        /// Whose.
        account: Account,
    } optional {
        /// What the server said to the last try.
        refusal: Option<Refusal>,
    }

    /// A response with status 401 or 403.
    #[derive(Clone, PartialEq)]
    pub struct Refusal {
        /// The status.
        status: u16,
    } optional {
        /// Its `WWW-Authenticate` header.
        challenge: String,
        /// The token that was sent.
        token: Option<Secret>,
    }

    /// Begins signing in.
    #[derive(Clone)]
    pub struct Login {
        /// To which server.
        account: Account,
        /// Shows the person the URL to open. It may answer with the URL that their browser ended at,
        /// as on a machine that the browser can't reach. It is dropped when the browser comes back.
        show: Handler<String, Option<String>>,
    } optional {
        /// Don't start a browser.
        no_browser: bool,
    }
}
