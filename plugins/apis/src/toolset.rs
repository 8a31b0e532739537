//! An API as the registry takes it.

use std::collections::VecDeque;

use harness_sdk::prelude::*;
use harness_seams::apis::{Api, Operation};
use harness_seams::tools::{Deferral, Effect, Found, ToolUse, Toolset};
use serde_json::Map;

use crate::{Config, call};

/// Of the definitions that one tool carries. In some APIs every schema leads to every other.
const MAX_DEFINITION_BYTES: usize = 24_000;

pub fn of(cx: &Context, config: &Arc<Config>, api: Arc<Api>) -> Result<Toolset> {
    let tools = Blob::from_json(&Vec::from_iter(api.operations.iter().map(|it| tool(&api, it))))?;
    let (name, summary, config) = (api.name.clone(), api.description.clone(), config.clone());
    let run = cx.handler(move |cx, used: ToolUse| call::run(cx, config.clone(), api.clone(), used));
    Ok(Toolset::new(name, tools, run).summary(summary))
}

fn tool(api: &Api, operation: &Operation) -> Found {
    let Operation { name, method, path, description, parameters, .. } = operation;
    let properties =
        Map::from_iter(parameters.iter().map(|it| (it.key().into(), it.schema.clone())));
    let required = Vec::from_iter(parameters.iter().filter(|it| it.required).map(|it| it.key()));
    let mut schema = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
    let definitions = referred(&api.schemas, properties.values(), MAX_DEFINITION_BYTES);
    if !definitions.is_empty() {
        schema["$defs"] = definitions.into();
    }
    // An approval shows the first two lines.
    let (summary, more) = description.split_once('\n').unwrap_or((description, ""));
    Found::new(name, format!("{summary}\n{method} {path}\n{more}").trim(), schema)
        .effect(if operation.changes_data { Effect::Any } else { Effect::Read })
        .deferral(Deferral::Auto)
        // The call has a limit of its own.
        .timeout_s(0)
}

/// Those of `all` that `schemas` lead to, nearest first. Once they take `most` bytes, the rest take any value.
pub fn referred<'a>(
    all: &'a Map<String, Value>,
    schemas: impl Iterator<Item = &'a Value>,
    most: usize,
) -> Map<String, Value> {
    let (mut waiting, mut found, mut bytes) = (VecDeque::new(), Map::new(), 0);
    schemas.for_each(|schema| references(schema, &mut waiting));
    while let Some(name) = waiting.pop_front() {
        let Some(schema) = all.get(name).filter(|_| !found.contains_key(name)) else { continue };
        if bytes < most {
            bytes += schema.to_string().len();
            references(schema, &mut waiting);
            found.insert(name.into(), schema.clone());
        } else {
            found.insert(name.into(), json!({}));
        }
    }
    found
}

fn references<'a>(schema: &'a Value, names: &mut VecDeque<&'a str>) {
    names.extend(schema["$ref"].as_str().and_then(|reference| reference.strip_prefix("#/$defs/")));
    match schema {
        Value::Array(items) => items.iter().for_each(|item| references(item, names)),
        Value::Object(fields) => fields.values().for_each(|field| references(field, names)),
        _ => {}
    }
}
