//! Finds the servers in any program's config, or in a piece of one.

use std::path::Path;

use harness_sdk::prelude::*;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::CstRootNode;
use serde_json::Map;
use toml_edit::{Item, Value as Toml};

/// Where programs keep their servers.
const SECTIONS: [&str; 7] = [
    "/mcpServers",
    "/servers",
    "/context_servers",
    "/mcp_servers",
    "/mcp.servers",
    "/mcp/servers",
    "/plugins/mcp/config/servers",
];
/// A table with one of these is a server.
const ANCHORS: [&str; 5] = ["command", "url", "serverUrl", "httpUrl", "transport"];

/// JSON with comments, or TOML. `path` is for errors, which never quote the text.
pub fn parse(text: &str, path: &Path) -> Result<Value> {
    let start = text.trim_start();
    let is_json = path.extension().is_some_and(|it| it == "json") || start.starts_with(['{', '/']);
    // A README often shows only `"name": {…}`.
    let is_piece = start.strip_prefix('"').and_then(|it| it.split_once('"'));
    let root = match is_piece.is_some_and(|(_, rest)| rest.trim_start().starts_with(':')) {
        true => json(&format!("{{{text}\n}}"), path)?,
        false if is_json => json(text, path)?,
        false => return Ok(plain(harness_toml_file::parse(text, path)?.as_item())),
    };
    Ok(root.to_serde_value().unwrap_or_default())
}

pub fn json(text: &str, path: &Path) -> Result<CstRootNode> {
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    CstRootNode::parse(text, &options).map_err(|error| {
        let cause = error.kind().to_string().to_lowercase();
        Error::config(format!("this is not valid JSON: {cause}"))
            .at(format!("{}:{}:{}", path.display(), error.line_display(), error.column_display()))
            .remedy(r"correct it there; text needs straight quotes, and a backslash is \\")
    })
}

/// Those in a whole config, by name.
pub fn listed(config: &Value) -> Map<String, Value> {
    let sections = SECTIONS.iter().filter_map(|section| config.pointer(section)?.as_object());
    sections.flatten().map(|(name, server)| (name.clone(), server.clone())).collect()
}

/// The same with those that Claude Code keeps for this folder, or else those of a bare table of servers.
pub fn offered(config: &Value, folder: &Path) -> Map<String, Value> {
    let mut servers = listed(config);
    servers.extend(listed(&config["projects"][&*folder.to_string_lossy()]));
    if servers.is_empty() {
        let entries = [config, &config["mcp"]].into_iter().filter_map(Value::as_object).flatten();
        let found = entries.filter(|(_, entry)| is_server(entry));
        servers.extend(found.map(|(name, server)| (name.clone(), server.clone())));
    }
    servers
}

pub fn is_server(value: &Value) -> bool {
    ANCHORS.iter().any(|key| value.get(key).is_some())
}

fn plain(item: &Item) -> Value {
    if let Some(table) = item.as_table_like() {
        return table.iter().map(|(key, item)| (key, plain(item))).collect();
    }
    match item.as_value() {
        Some(Toml::String(text)) => text.value().as_str().into(),
        Some(Toml::Integer(number)) => (*number.value()).into(),
        Some(Toml::Float(number)) => (*number.value()).into(),
        Some(Toml::Boolean(on)) => (*on.value()).into(),
        Some(Toml::Array(items)) => items.iter().map(|it| plain(&it.clone().into())).collect(),
        _ => Value::Null,
    }
}
