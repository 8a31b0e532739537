//! Tool calls, from their start to their result.

use std::collections::HashMap;

use agent_client_protocol::v1::schema::{
    SessionUpdate, ToolCall, ToolCallContent, ToolCallId, ToolCallLocation, ToolCallStatus,
    ToolCallUpdate, ToolCallUpdateFields as Fields, ToolKind,
};
use harness_sdk::prelude::*;
use harness_seams::approval::Pending;
use harness_seams::message::{Message, ToolResult};
use harness_seams::scope::WORLD;
use harness_seams::session::Event;
use harness_seams::session::events::{
    ApprovalDecided, ApprovalRequested, ToolCalled, ToolFinished, ToolOutput,
};
use harness_seams::tools::Status;

use crate::diff::{self, absolute};
use crate::markdown::{fenced, headline};

/// Of a result's text. The model gets all of it.
const MAX_SHOWN_BYTES: usize = 32 << 10;

pub struct Calls {
    scope: Scope,
    /// How often each of the model's ids was seen. Some providers repeat theirs, and we may not.
    seen: HashMap<String, u32>,
    /// The arguments of the calls that have not begun, by the model's id.
    expected: HashMap<String, Value>,
    /// By the model's id.
    open: HashMap<String, ToolCall>,
    /// The model's id for each approval that waits.
    approvals: HashMap<String, String>,
}

impl Calls {
    pub fn new(scope: Scope) -> Self {
        let (seen, expected, open, approvals) = Default::default();
        Self { scope, seen, expected, open, approvals }
    }

    /// A replay gives each call the id that it had.
    pub fn forget(&mut self) {
        self.seen.clear();
    }

    pub fn unique(&mut self, id: &str) -> ToolCallId {
        let count = self.seen.entry(id.into()).or_default();
        *count += 1;
        ToolCallId::new(if *count == 1 { id.into() } else { format!("{id}#{count}") })
    }

    pub fn expect(&mut self, message: &Message) {
        let parsed = |text| serde_json::from_str(text).unwrap_or_default();
        self.expected = message.calls().map(|it| (it.id.clone(), parsed(&it.arguments))).collect();
    }

    pub fn event(&mut self, event: &Event) -> Vec<SessionUpdate> {
        if let Some(called) = event.get::<ToolCalled>() {
            return vec![self.begin(called)];
        } else if let Some(ToolOutput { id, tail, .. }) = event.get() {
            return self.change(&id, Fields::new().content(vec![fenced("", &tail).into()]));
        } else if let Some(requested) = event.get::<ApprovalRequested>() {
            self.approvals.insert(requested.id, requested.call);
        } else if let Some(decided) = event.get::<ApprovalDecided>() {
            if let Some(id) = self.approvals.remove(&decided.id).filter(|_| decided.approved) {
                return self.change(&id, Fields::new().status(ToolCallStatus::InProgress));
            }
        } else if let Some(finished) = event.get::<ToolFinished>() {
            let result = event.message.as_ref().and_then(|message| message.results().next());
            return self.finish(&finished, result);
        }
        Vec::new()
    }

    /// A call has no result if the process died during it.
    pub fn settle(&mut self) -> Vec<SessionUpdate> {
        let fields = || Fields::new().status(ToolCallStatus::Failed);
        let end = |(_, call): (_, ToolCall)| ToolCallUpdate::new(call.tool_call_id, fields());
        self.open.drain().map(end).map(SessionUpdate::ToolCallUpdate).collect()
    }

    pub fn awaiting(&mut self, pending: &Pending, is_own: bool) -> Option<ToolCallUpdate> {
        if is_own && !self.approvals.contains_key(&pending.id) {
            return None;
        }
        // A subagent's call, or a job's, is not among those that are open.
        let call =
            self.open.get(&pending.call.id).filter(|_| is_own).cloned().unwrap_or_else(|| {
                let (name, arguments) = (&pending.call.name, &pending.call.arguments);
                let subject = pending.call.subject_text().unwrap_or_default();
                self.describe(ToolCallId::new(&*pending.id), name, subject, arguments.clone())
            });
        let mut update = ToolCallUpdate::from(call);
        update.fields.status = Some(ToolCallStatus::Pending);
        update.fields.raw_input = Some(pending.call.arguments.clone());
        Some(update)
    }

    fn begin(&mut self, called: ToolCalled) -> SessionUpdate {
        let written = self.expected.remove(&called.id);
        let (id, arguments) = (self.unique(&called.id), called.arguments.or(written));
        let call = self.describe(id, &called.name, &called.subject, arguments.unwrap_or_default());
        self.open.insert(called.id, call.clone());
        SessionUpdate::ToolCall(call)
    }

    fn describe(&self, id: ToolCallId, name: &str, subject: &str, arguments: Value) -> ToolCall {
        let kind = kind(name);
        let title = match kind {
            ToolKind::Execute if !subject.is_empty() => headline(subject),
            _ => headline(&format!("{name} {subject}")),
        };
        let has_path =
            matches!(kind, ToolKind::Read | ToolKind::Edit | ToolKind::Delete | ToolKind::Search);
        let line = arguments["offset"].as_u64().and_then(|line| u32::try_from(line).ok());
        let path = arguments["path"].as_str().filter(|_| has_path && self.is_local());
        let place = path.map(|path| ToolCallLocation::new(absolute(path, &self.scope)).line(line));
        ToolCall::new(id, title)
            .name(name.to_owned())
            .kind(kind)
            .status(ToolCallStatus::InProgress)
            .locations(Vec::from_iter(place))
            .raw_input(Some(arguments).filter(|arguments| !arguments.is_null()))
    }

    fn change(&self, id: &str, fields: Fields) -> Vec<SessionUpdate> {
        let update = |call: &ToolCall| ToolCallUpdate::new(call.tool_call_id.clone(), fields);
        Vec::from_iter(self.open.get(id).map(update).map(SessionUpdate::ToolCallUpdate))
    }

    fn finish(
        &mut self,
        finished: &ToolFinished,
        result: Option<&ToolResult>,
    ) -> Vec<SessionUpdate> {
        let ToolFinished { id, name, status, details, .. } = finished;
        let mut updates = Vec::new();
        if self.expected.contains_key(id) {
            updates.push(self.begin(ToolCalled::new(id, name)));
        }
        let patch = details["diff"].as_str().unwrap_or_default();
        let changes = diff::read(patch, details["path"].as_str(), &self.scope);
        let mut content = changes.content;
        if let Some(result) = result.filter(|_| content.is_empty() || *status != Status::Ok) {
            content.extend(shown(result));
        }
        let status = match status {
            Status::Ok => ToolCallStatus::Completed,
            _ => ToolCallStatus::Failed,
        };
        let locations = Some(changes.locations).filter(|it| !it.is_empty() && self.is_local());
        let fields = Fields::new().status(status).content(content).locations(locations);
        updates.extend(self.change(id, fields));
        self.open.remove(id);
        updates
    }

    /// The editor can't open a file on another machine.
    fn is_local(&self) -> bool {
        !self.scope.labels.contains_key(WORLD)
    }
}

/// It only chooses an icon, so the stock tools' names will do.
fn kind(name: &str) -> ToolKind {
    match name {
        "read_file" | "list_dir" | "file_info" => ToolKind::Read,
        "write_file" | "edit_file" => ToolKind::Edit,
        "delete_file" => ToolKind::Delete,
        "glob" | "grep" | "lsp" | "web_search" | "tool_search" => ToolKind::Search,
        "bash" | "job" => ToolKind::Execute,
        "web_fetch" => ToolKind::Fetch,
        "todo" => ToolKind::Think,
        "present_plan" => ToolKind::SwitchMode,
        _ => ToolKind::Other,
    }
}

fn shown(ToolResult { text, media, .. }: &ToolResult) -> Vec<ToolCallContent> {
    let text = match text.len() > MAX_SHOWN_BYTES {
        // A command says at its end how it went.
        true => {
            let head = &text[..text.floor_char_boundary(MAX_SHOWN_BYTES / 2)];
            let tail = &text[text.ceil_char_boundary(text.len() - MAX_SHOWN_BYTES / 2)..];
            format!("{head}\n…\n{tail}")
        }
        false => text.clone(),
    };
    let text = (!text.trim().is_empty()).then(|| fenced("", &text).into());
    text.into_iter().chain(media.iter().filter_map(super::image).map(Into::into)).collect()
}
