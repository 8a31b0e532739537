//! Changes one server in a `.mcp.json`, and nothing else there.

use std::path::Path;

use harness_sdk::prelude::*;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp};
use serde_json::Map;

use crate::source;

/// The usual one first.
const SECTIONS: [&str; 5] =
    ["mcpServers", "servers", "context_servers", "mcp_servers", "mcp.servers"];

pub fn set(text: &str, path: &Path, name: &str, server: &Map<String, Value>) -> Result<String> {
    let root = source::json(text, path)?;
    let unfit = || {
        Error::config("this is not an object with an object of servers")
            .at(path.display())
            .remedy(r#"give it the form {"mcpServers": {}}"#)
    };
    let top = root.object_value_or_create().ok_or_else(unfit)?;
    // Other programs take a server with no `type` for a command.
    let kind = (server.contains_key("url") && !server.contains_key("type")).then_some("http");
    let kind = kind.map(|kind| ("type".to_owned(), Value::from(kind)));
    let server = input(&kind.into_iter().chain(server.clone()).collect());
    match entries(&top, name).pop() {
        Some(entry) => entry.set_value(server),
        None => {
            let section = sections(&top).into_iter().next();
            let section = section.or_else(|| top.object_value_or_create(SECTIONS[0]));
            section.ok_or_else(unfit)?.append(name, server);
        }
    }
    Ok(root.to_string())
}

pub fn remove(text: &str, path: &Path, name: &str) -> Result<String> {
    let root = source::json(text, path)?;
    root.object_value().iter().flat_map(|top| entries(top, name)).for_each(CstObjectProp::remove);
    Ok(root.to_string())
}

fn sections(top: &CstObject) -> Vec<CstObject> {
    let is_section =
        |it: &CstObjectProp| it.decoded_name().is_some_and(|it| SECTIONS.contains(&&*it));
    let own = top.properties().into_iter().filter(is_section).filter_map(|it| it.object_value());
    own.chain(top.object_value("mcp").and_then(|it| it.object_value("servers"))).collect()
}

fn entries(top: &CstObject, name: &str) -> Vec<CstObjectProp> {
    let all = sections(top).into_iter().flat_map(|section| section.properties());
    all.filter(|entry| entry.decoded_name().as_deref() == Some(name)).collect()
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(on) => CstInputValue::Bool(*on),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(all) => {
            CstInputValue::Object(all.iter().map(|(key, it)| (key.clone(), input(it))).collect())
        }
    }
}
