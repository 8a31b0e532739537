//! Reads a call of `tool_invoke` as the call that it stands for.

use harness_sdk::prelude::*;
use harness_seams::message::{Defect, ToolCall};
use serde_json::value::RawValue;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Invocation {
    name: String,
    /// As written, so that no number is rounded.
    arguments: Option<Box<RawValue>>,
}

/// `None` if it does not say which tool it means, or says more than it may.
pub fn unwrap(call: &ToolCall) -> Option<ToolCall> {
    let Invocation { name, arguments } =
        serde_json::from_str(&call.arguments).ok().filter(|_| call.defect.is_none())?;
    let written = arguments.as_ref().map_or("{}", |it| it.get());
    let text = match serde_json::from_str::<String>(written) {
        Ok(text) if text.trim().is_empty() => "{}".into(),
        // Models that can't write an object with no schema write its text.
        Ok(text) => text,
        Err(_) => written.into(),
    };
    Some(match serde_json::from_str::<serde_json::Map<_, _>>(&text) {
        Ok(_) => ToolCall::new(&call.id, name, text),
        Err(error) => {
            ToolCall::new(&call.id, name, "{}").defect(Defect::new(text, error.to_string()))
        }
    })
}
