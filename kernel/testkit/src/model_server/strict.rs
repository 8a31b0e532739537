//! The faults for which a provider refuses a request.

use std::collections::HashSet;

use serde_json::Value;

use super::request::{Request, items};
use super::{Wire, rules};

pub(crate) fn check(request: &Request) -> Result<(), String> {
    match request.wire() {
        Wire::Chat => {}
        Wire::Messages => rules::messages(request)?,
        Wire::Responses => rules::responses(request)?,
    }
    if request.body["tools"].as_array().is_some_and(Vec::is_empty) {
        return Err("`tools` must not be empty".into());
    }
    let mut used = HashSet::new();
    let mut open = Vec::new();
    for message in request.messages() {
        if message["role"] == "tool" {
            let has_media = items(&message["content"]).iter().any(|part| part["type"] != "text");
            rules::demand(!has_media || request.wire() != Wire::Chat, "a result holds only text")?;
            let id = &message["tool_call_id"];
            let call = open.iter().position(|open| id == open);
            open.remove(call.ok_or_else(|| format!("the result for {id} answers no open call"))?);
            continue;
        }
        all_answered(&open)?;
        for call in items(&message["tool_calls"]) {
            let id = call["id"].as_str().filter(|id| !id.is_empty()).ok_or("a call has no id")?;
            if !used.insert(id) {
                return Err(format!("the call id `{id}` is used twice"));
            }
            rules::demand(rules::is_name(&call["function"]["name"]), "a call has an invalid name")?;
            let arguments = call["function"]["arguments"].as_str();
            if arguments.is_none_or(|text| serde_json::from_str::<Value>(text).is_err()) {
                return Err(format!("the arguments of call `{id}` are not a string of JSON"));
            }
            open.push(id);
        }
    }
    all_answered(&open)
}

fn all_answered(open: &[&str]) -> Result<(), String> {
    open.first().map_or(Ok(()), |id| Err(format!("the call `{id}` has no result")))
}
