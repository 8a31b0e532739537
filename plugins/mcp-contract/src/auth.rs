//! OAuth for HTTP servers.

use harness_sdk::prelude::*;

service! {
    /// Signs in to servers, and keeps their tokens.
    pub struct McpAuth = "mcp-auth" version 1;
    pub trait McpAuthProvider {
        /// The bearer token to send, refreshed if need be; `None` if there is none and the server
        /// has not refused. It never asks the person: where that would take it, it fails with
        /// [`NEEDS_LOGIN`]. To a refusal that no token would mend, it answers with what was sent.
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
    /// The scopes to ask for, and no others. Default: those that the server names.
    #[schemars(extend("type" = ["array", "string"]))]
    pub scopes: Vec<String>,
    /// The browser comes back to `http://localhost:PORT/callback`. Default: any port of 127.0.0.1.
    pub callback_port: Option<u16>,
    /// The whole loopback URL that it comes back to, if the client was registered with another.
    pub callback_url: Option<String>,
    /// The only authorisation server to use. Default: the one that the server names.
    pub issuer: Option<String>,
    /// The names of hosts on a private network that signing in may reach, beside the server's.
    pub allow_private: Vec<String>,
    /// How tokens are got.
    pub grant: Grant,
    /// For `client_credentials`, in place of a secret: a PEM file with the client's key.
    pub private_key_file: Option<String>,
    /// For `jwt_bearer`: a file with the workload's JWT.
    pub assertion_file: Option<String>,
}

/// How tokens are got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Grant {
    /// The person signs in, with a browser.
    #[default]
    AuthorizationCode,
    /// The client signs in as itself, with its secret or key.
    ClientCredentials,
    /// A JWT that the platform gave this workload is traded for a token.
    JwtBearer,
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
