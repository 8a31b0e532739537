//! A spec's schemas as plain JSON Schema for what is sent. What a reference names is kept once, so a cycle costs nothing.

use std::collections::{HashMap, HashSet};

use harness_sdk::prelude::*;
use serde_json::Map;

use super::{Mapped, entries, items, text, unique};
use crate::{invalid, shortened};

const MAX_HOPS: usize = 32;
/// What lies deeper takes any value.
const MAX_DEPTH: usize = 24;
const MAX_CHOICES: usize = 500;
const MAX_TEXT_BYTES: usize = 500;
/// About how many bytes the draft may take. A shared parameter counts for each use.
const MAX_WEIGHT: usize = 64 << 20;

const PLAIN: &str = "type format description default const pattern minimum maximum exclusiveMinimum \
    exclusiveMaximum multipleOf minLength maxLength minItems maxItems uniqueItems minProperties maxProperties";

pub struct Schemas<'a> {
    root: &'a Value,
    /// By reference.
    names: HashMap<&'a str, String>,
    taken: HashSet<String>,
    waiting: Vec<(String, &'a Value)>,
    weight: usize,
}

/// What `value` is, after any references.
pub fn resolve<'a>(root: &'a Value, value: &'a Value) -> Mapped<&'a Value> {
    follow(root, value, &mut 0)
}

fn follow<'a>(root: &'a Value, value: &'a Value, hops: &mut usize) -> Mapped<&'a Value> {
    let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
    let Some(pointer) = reference.strip_prefix('#') else {
        return Err(format!("it refers to `{reference:.200}`, a file that was not read"));
    };
    *hops += 1;
    if *hops > MAX_HOPS {
        return Err("one of its references leads only back to itself".into());
    }
    let pointer = percent_encoding::percent_decode_str(pointer).decode_utf8_lossy();
    let (lacking, mut found) =
        (|| format!("it refers to `{reference:.200}`, which the spec lacks"), root);
    if !pointer.is_empty() && !pointer.starts_with('/') {
        return Err(lacking());
    }
    // A whole map on the way may be in another file.
    for step in pointer.split('/').skip(1).map(|step| format!("/{step}")) {
        let within =
            if found.pointer(&step).is_some() { found } else { follow(root, found, hops)? };
        found = within.pointer(&step).ok_or_else(lacking)?;
    }
    follow(root, found, hops)
}

impl<'a> Schemas<'a> {
    pub fn new(root: &'a Value) -> Self {
        let (names, taken, waiting) = Default::default();
        Self { root, names, taken, waiting, weight: 0 }
    }

    pub fn convert(&mut self, schema: &'a Value) -> Mapped<Value> {
        self.at_depth(resolve(self.root, schema)?, 0)
    }

    /// All that the converted schemas refer to.
    pub fn finish(mut self) -> Result<Map<String, Value>> {
        let mut all = Map::new();
        while let Some((name, schema)) = self.waiting.pop() {
            let schema = self.at_depth(schema, 0).unwrap_or_else(|_| json!({}));
            all.insert(name, schema);
        }
        if self.weight > MAX_WEIGHT {
            let cause =
                format!("written out, the spec's schemas take more than {} MiB", MAX_WEIGHT >> 20);
            return Err(invalid(cause).remedy("split it"));
        }
        all.sort_keys();
        Ok(all)
    }

    /// Counts what was made besides schemas.
    pub fn charge(&mut self, bytes: usize) -> Mapped<()> {
        self.weight += bytes;
        if self.weight > MAX_WEIGHT { Err("the spec is too large".into()) } else { Ok(()) }
    }

    fn at_depth(&mut self, schema: &'a Value, depth: usize) -> Mapped<Value> {
        self.charge(64)?;
        if let Value::Bool(_) = schema {
            return Ok(schema.clone());
        }
        let mut out = Map::new();
        if let Some(reference) = schema["$ref"].as_str() {
            // One that is missing, deep within a body, should not cost the whole operation.
            if let Ok(target) = resolve(self.root, schema) {
                out.insert(
                    "$ref".into(),
                    format!("#/$defs/{}", self.name(reference, target)).into(),
                );
            }
        }
        for (keyword, value) in entries(schema).filter(|_| depth < MAX_DEPTH) {
            let mut below = |value| self.at_depth(value, depth + 1);
            let value = match (keyword.as_str(), value) {
                ("items" | "additionalProperties" | "not", Value::Object(_) | Value::Bool(_)) => {
                    below(value)?
                }
                ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(all)) => {
                    all.iter().map(below).collect::<Mapped<_>>()?
                }
                ("properties", Value::Object(all)) => {
                    let mut sent = Map::new();
                    for (name, property) in all {
                        self.charge(name.len())?;
                        if !self.is_read_only(property) {
                            sent.insert(name.clone(), self.at_depth(property, depth + 1)?);
                        }
                    }
                    sent.into()
                }
                ("required", Value::Array(all)) => {
                    let is_sent = |name: &&Value| {
                        name.as_str()
                            .is_some_and(|name| !self.is_read_only(&schema["properties"][name]))
                    };
                    self.weighed(all.iter().filter(is_sent).cloned().collect())?
                }
                ("enum" | "type", Value::Array(all))
                    if all.len() <= MAX_CHOICES && all.iter().all(is_scalar) =>
                {
                    self.weighed(value.clone())?
                }
                ("description", Value::String(text)) => {
                    self.weighed(shortened(text.trim(), MAX_TEXT_BYTES).into())?
                }
                _ if is_scalar(value) && PLAIN.split_whitespace().any(|it| it == keyword) => {
                    self.weighed(value.clone())?
                }
                _ => continue,
            };
            // A discriminator tells the branches apart, where their schemas alone may not.
            out.insert(
                if keyword == "oneOf" && schema.get("anyOf").is_none() { "anyOf" } else { keyword }
                    .into(),
                value,
            );
        }
        self.release_inherited(&mut out, schema);
        Ok(modernised(out, schema))
    }

    /// One part of an `allOf` may require what another calls read-only.
    fn release_inherited(&self, out: &mut Map<String, Value>, written: &Value) {
        let parts = Vec::from_iter(
            items(&written["allOf"]).take(16).filter_map(|part| resolve(self.root, part).ok()),
        );
        let release = |schema: &mut Map<String, Value>| {
            if let Some(Value::Array(required)) = schema.get_mut("required") {
                required.retain(|name| {
                    !parts.iter().any(|part| self.is_read_only(&part["properties"][text(name)]))
                });
            }
        };
        release(out);
        out.get_mut("allOf")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
            .for_each(release);
    }

    fn weighed(&mut self, value: Value) -> Mapped<Value> {
        self.charge(value.to_string().len()).map(|()| value)
    }

    fn is_read_only(&self, property: &Value) -> bool {
        property["readOnly"] == true
            || resolve(self.root, property).is_ok_and(|it| it["readOnly"] == true)
    }

    fn name(&mut self, reference: &'a str, target: &'a Value) -> &str {
        self.names.entry(reference).or_insert_with(|| {
            let last = reference.rsplit('/').next().unwrap_or_default();
            let legal = last.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
            let name = unique(&format!("{legal:.60}"), &mut self.taken);
            self.waiting.push((name.clone(), target));
            name
        })
    }
}

fn is_scalar(value: &Value) -> bool {
    !value.is_array() && !value.is_object()
}

/// Rewrites what the older dialects say in their own way.
fn modernised(mut out: Map<String, Value>, written: &Value) -> Value {
    // YAML's `0.50` is read as text, in case it is one of a string's choices.
    let is_numeric = written["type"] == "number" || written["type"] == "integer";
    for (_, value) in out.iter_mut().filter(|(keyword, _)| {
        is_numeric && !["description", "format", "type"].contains(&keyword.as_str())
    }) {
        for each in match value {
            Value::Array(all) => &mut all[..],
            one => std::slice::from_mut(one),
        } {
            *each = each
                .as_str()
                .and_then(|text| text.parse().ok())
                .map_or_else(|| each.clone(), Value::Number);
        }
    }
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if written[exclusive].is_boolean() {
            out.shift_remove(exclusive);
            if written[exclusive] == true
                && let Some(bound) = out.shift_remove(bound)
            {
                out.insert(exclusive.into(), bound);
            }
        }
    }
    // YAML reads `enum: [1, true]` as a number and a boolean, even for a string.
    if written["type"] == "string"
        && let Some(Value::Array(choices)) = out.get_mut("enum")
    {
        for choice in choices.iter_mut().filter(|it| it.is_number() || it.is_boolean()) {
            *choice = choice.to_string().into();
        }
    }
    if written["nullable"] != true && written["x-nullable"] != true {
        return out.into();
    } else if written["type"].is_string()
        && ["enum", "allOf", "anyOf", "$ref"].iter().all(|keyword| !out.contains_key(*keyword))
    {
        out.insert("type".into(), json!([written["type"], "null"]));
        return out.into();
    }
    let description = out.shift_remove("description").map(|text| ("description".into(), text));
    Map::from_iter(
        description.into_iter().chain([("anyOf".into(), json!([out, { "type": "null" }]))]),
    )
    .into()
}
