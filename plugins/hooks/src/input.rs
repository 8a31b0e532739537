//! What a hook is given. The names are those that hooks written for other agents expect.

use harness_sdk::prelude::*;
use harness_seams::agent::Stopping;
use harness_seams::claim::Kind;
use harness_seams::scope::{SESSION, WORKSPACE};
use harness_seams::tools::{Output, ToolUse};

use crate::hook;

/// It changes only if a field goes, or changes its meaning.
const VERSION: u32 = 1;

pub struct Input {
    /// One line.
    pub json: Blob,
    pub file: Option<String>,
}

impl Input {
    pub fn before(cx: &Context, call: &ToolUse) -> Self {
        Self::of_call(cx, "PreToolUse", call, None)
    }

    pub fn after(cx: &Context, call: &ToolUse, output: &Output) -> Self {
        Self::of_call(cx, "PostToolUse", call, Some(output))
    }

    pub fn turn_end(cx: &Context, stopping: &Stopping, retries: u32) -> Self {
        let fields =
            json!({ "last_assistant_message": stopping.answer, "stop_hook_active": retries > 0 });
        Self::new(cx, "Stop", fields, None)
    }

    fn of_call(cx: &Context, event: &str, call: &ToolUse, output: Option<&Output>) -> Self {
        let file = hook::files(call).next().map(String::from);
        let mut fields = json!({
            "tool_name": call.name,
            "tool_use_id": call.id,
            "tool_input": call.arguments,
            "file": file,
        });
        if !call.full_name.is_empty() {
            fields["tool_full_name"] = call.full_name.as_str().into();
        }
        // Keys for a job may end a line that earlier calls began, so the hook gets all of it.
        let mut commands = call.claims.iter().filter(|claim| claim.kind == Kind::Command);
        let line = commands.find(|claim| !claim.given.is_empty());
        if let Some(arguments) = fields["tool_input"].as_object_mut() {
            if let Some(line) = line {
                let keys = arguments.insert("command".into(), line.given.clone().into());
                arguments.insert("keys".into(), keys.unwrap_or_default());
            } else if call.name == hook::JOB {
                // As when `bash` reads a job, so that a hook written for that tool works.
                arguments.entry("command").or_insert("".into());
            }
        }
        if let Some(Output { text, status, .. }) = output {
            fields["tool_response"] = json!({ "text": text, "status": status });
        }
        Self::new(cx, event, fields, file)
    }

    fn new(cx: &Context, event: &str, mut fields: Value, file: Option<String>) -> Self {
        let labels = &cx.scope().labels;
        fields["version"] = VERSION.into();
        fields["hook_event_name"] = event.into();
        fields["session_id"] = json!(labels.get(SESSION));
        fields["cwd"] = json!(labels.get(WORKSPACE));
        Self { json: format!("{fields}\n").into_bytes().into(), file }
    }
}
