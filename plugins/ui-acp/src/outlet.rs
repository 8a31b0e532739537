//! One session's way to the editor.

use agent_client_protocol::v1::schema::{
    ClientCapabilities, ContentChunk, Notice, NoticeSeverity, SessionId, SessionNotification,
    SessionUpdate,
};
use agent_client_protocol::{self as acp, Client, ConnectionTo, JsonRpcRequest};
use harness_sdk::command::printable;
use harness_sdk::prelude::*;

use crate::markdown::escaped;

#[derive(Clone)]
pub struct Outlet {
    pub editor: ConnectionTo<Client>,
    pub abilities: Arc<ClientCapabilities>,
    pub session: SessionId,
}

impl Outlet {
    /// If the editor has gone, the end of its input says so.
    pub fn update(&self, update: SessionUpdate) {
        let _ =
            self.editor.send_notification(SessionNotification::new(self.session.clone(), update));
    }

    /// Dropping the future withdraws the request.
    pub async fn ask<R>(&self, request: R) -> acp::Result<R::Response>
    where
        R: JsonRpcRequest<Response: Send>,
    {
        self.editor.send_request(request).block_task().await
    }

    /// Shows Markdown, apart from what is around it.
    pub fn say(&self, markdown: &str) {
        let text = format!("\n\n{}\n\n", markdown.trim_end());
        self.update(SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into())));
    }

    /// Tells the person plain text that is not the model's.
    pub fn notice(&self, severity: NoticeSeverity, text: &str) {
        if self.abilities.session.as_ref().is_none_or(|session| session.notices.is_none()) {
            return self.say(&format!("> {}", escaped(text).replace('\n', "\n> ")));
        }
        let text = printable(text);
        let (title, rest) = text.split_once('\n').unwrap_or((&text, ""));
        let description = Some(rest.trim().to_owned()).filter(|rest| !rest.is_empty());
        self.update(SessionUpdate::Notice(Notice::new(severity, title).description(description)));
    }

    pub fn inform(&self, text: &str) {
        self.notice(NoticeSeverity::Info, text);
    }

    pub fn warn(&self, text: &str) {
        self.notice(NoticeSeverity::Warning, text);
    }
}
