//! Settles the revision: `server/discover` for the new one, and `initialize` for the old ones.

use std::pin::pin;
use std::time::Duration;

use harness_mcp_contract::client::{REFUSED, Request};
use harness_sdk::prelude::*;
use rmcp::model::{ErrorCode, ProtocolVersion, RequestMetaObject};
use tokio::time::timeout;

use crate::message::excerpt;
use crate::session::{Line, Session, client_info};

pub const NEW: ProtocolVersion = ProtocolVersion::V_2026_07_28;
/// How long a program has to answer `server/discover` before it also gets `initialize`.
const HEAD_START: Duration = Duration::from_millis(250);
/// How long one of the two answers waits for the other.
const SECOND_ANSWER: Duration = Duration::from_secs(1);

/// What a server says of itself.
pub struct Greeting {
    pub revision: String,
    pub result: Value,
}

/// A session that is ready for requests.
pub struct Greeted {
    pub line: Line,
    pub greeting: Greeting,
}

impl Greeted {
    pub fn new(mut line: Line, greeting: Greeting) -> Result<Self> {
        if greeting.revision == NEW.as_str() {
            let logs = greeting.result["capabilities"].get("logging").is_some();
            line.0.meta = Some(meta(&line.0, logs)?);
        }
        Ok(Self { line, greeting })
    }
}

/// How much the client says that it can do.
#[derive(Clone, Copy)]
pub enum Offer {
    Full,
    /// For a second try: some old servers refuse a capability that has keys they don't know.
    Plain,
}

fn capabilities(session: &Session, offer: Offer) -> Value {
    let mut capabilities = match offer {
        Offer::Full => json!({"elicitation": {"form": {}, "url": {}}}),
        Offer::Plain => json!({"elicitation": {}}),
    };
    if !session.desk.roots.is_empty() {
        capabilities["roots"] = json!({});
    }
    capabilities
}

fn meta(session: &Session, logs: bool) -> Result<RequestMetaObject> {
    let capabilities = serde_json::from_value(capabilities(session, Offer::Full))?;
    let mut meta = RequestMetaObject::with_client_context(NEW, client_info(), capabilities);
    if logs {
        meta.0.0.insert("io.modelcontextprotocol/logLevel".into(), "info".into());
    }
    Ok(meta)
}

fn names_new(revisions: &Value) -> bool {
    revisions.as_array().is_some_and(|all| all.iter().any(|it| it == NEW.as_str()))
}

fn no_common_revision(theirs: &Value) -> Error {
    let (theirs, ours) = (excerpt(&theirs.to_string()), NEW);
    let cause = format!("the server's protocol revision is {theirs}; those up to {ours} are known");
    Error::new(code::UNSUPPORTED, cause)
        .remedy("check that it is an MCP server, or update the harness")
}

pub async fn discover(cx: &Context, session: &Session) -> Result<Greeting> {
    let mut session = session.clone();
    session.meta = Some(meta(&session, false)?);
    let request = Request::new("server/discover", json!({}));
    let result = match session.ask(cx, &request).await {
        // It may be one of several machines that are being upgraded.
        Err(error) if names_new(&error.details["data"]["supported"]) => {
            session.ask(cx, &request).await
        }
        outcome => outcome,
    }?;
    if !names_new(&result["supportedVersions"]) {
        return Err(no_common_revision(&result["supportedVersions"]));
    }
    Ok(Greeting { revision: NEW.to_string(), result })
}

pub async fn initialize(cx: &Context, session: &Session, offer: Offer) -> Result<Greeting> {
    let params = json!({
        "protocolVersion": ProtocolVersion::LATEST_WITH_INITIALIZE,
        "capabilities": capabilities(session, offer),
        "clientInfo": client_info(),
    });
    let result = session.ask(cx, &Request::new("initialize", params)).await.map_err(|error| {
        match error.details["code"] == ErrorCode::UNSUPPORTED_PROTOCOL_VERSION.0 {
            true => no_common_revision(&error.details["data"]["supported"]).recode(REFUSED),
            false if error.is(REFUSED) => error.context("the server refused to start a session"),
            false => error,
        }
    })?;
    let is_known = |it: &&str| it.starts_with("20") && *it <= NEW.as_str();
    let Some(revision) = result["protocolVersion"].as_str().filter(is_known).map(excerpt) else {
        return Err(no_common_revision(&result["protocolVersion"]));
    };
    session.say_initialized().await?;
    Ok(Greeting { revision, result })
}

/// Tries both on one session. Silence may be an old server or a slow start, so it is not waited
/// out. A server that accepts both is left in the state of `initialize`, which came last.
pub async fn either(cx: &Context, session: &Session) -> Result<Greeting> {
    let (mut new, mut old) =
        (pin!(discover(cx, session)), pin!(initialize(cx, session, Offer::Full)));
    match timeout(HEAD_START, &mut new).await {
        Ok(Ok(greeting)) => return Ok(greeting),
        Ok(Err(_)) => return old.await,
        Err(_) => {}
    }
    tokio::select! {
        outcome = &mut new => match outcome {
            Ok(greeting) => Ok(timeout(SECOND_ANSWER, old).await.ok().and_then(Result::ok).unwrap_or(greeting)),
            Err(_) => old.await,
        },
        outcome = &mut old => match outcome {
            Ok(greeting) => Ok(greeting),
            Err(error) => timeout(SECOND_ANSWER, new).await.ok().and_then(Result::ok).ok_or(error),
        },
    }
}
