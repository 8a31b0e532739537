//! What we can do, and the way to a first provider.

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, AuthMethod, AuthMethodTerminal, ClientCapabilities, Implementation,
    InitializeResponse, McpCapabilities, PromptCapabilities, SessionCapabilities,
    SessionCloseCapabilities, SessionListCapabilities, SessionResumeCapabilities,
};
use harness_sdk::command::Invocation;
use harness_sdk::host::{Host, Reload};
use harness_sdk::prelude::*;
use harness_seams::terminal::Terminal;

/// The flag, and the way of signing in that passes it.
pub const SETUP: &str = "setup";

pub fn answer(editor: &ClientCapabilities) -> InitializeResponse {
    let sessions = SessionCapabilities::new()
        .list(SessionListCapabilities::new())
        .resume(SessionResumeCapabilities::new())
        .close(SessionCloseCapabilities::new());
    let abilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true).sse(true))
        .session_capabilities(sessions);
    let setup = AuthMethodTerminal::new(SETUP, "Set up a provider")
        .description("Choose a provider and give its key, then leave with /quit")
        .args(vec![format!("--{SETUP}")]);
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(abilities)
        .auth_methods(Vec::from_iter(editor.auth.terminal.then_some(AuthMethod::Terminal(setup))))
        .agent_info(Implementation::new("harness", env!("CARGO_PKG_VERSION")))
}

/// A conversation that has no provider begins by setting one up.
pub async fn set_up(cx: &Context) -> Result<u8> {
    let everything = Reload::new().keep([cx.row().into()]).whole_profile(true);
    cx.service::<Host>().reload(everything).await?;
    cx.service::<Terminal>().converse(Invocation::new()).await
}
