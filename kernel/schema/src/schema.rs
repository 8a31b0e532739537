//! Finds the way around a schema. A malformed keyword reads as an absent one.

use std::collections::{HashMap, HashSet};

use regex_lite::Regex;
use serde_json::Value;

pub const CHOICES: [&str; 2] = ["anyOf", "oneOf"];

pub fn list<'s>(schema: &'s Value, keyword: &str) -> &'s [Value] {
    schema[keyword].as_array().map_or(&[], Vec::as_slice)
}

pub fn entries<'s>(
    schema: &'s Value,
    keyword: &str,
) -> impl Iterator<Item = (&'s str, &'s Value)> + use<'s> {
    schema[keyword].as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

pub fn required(schema: &Value) -> impl Iterator<Item = &str> {
    list(schema, "required").iter().filter_map(Value::as_str)
}

/// The values that `const` or `enum` confines this very schema to.
pub fn literals(schema: &Value) -> Option<&[Value]> {
    schema
        .get("const")
        .map(std::slice::from_ref)
        .or_else(|| schema["enum"].as_array().map(Vec::as_slice))
}

/// The target of a local `$ref`.
fn target<'s>(root: &'s Value, schema: &Value) -> Option<&'s Value> {
    let mut pieces = schema["$ref"].as_str()?.strip_prefix('#')?.split('%');
    let mut pointer = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (hex, rest) = piece.split_at_checked(2)?;
        pointer.push(u8::from_str_radix(hex, 16).ok()?);
        pointer.extend(rest.bytes());
    }
    root.pointer(str::from_utf8(&pointer).ok()?)
}

/// The schemas that a value must meet along with this one.
pub fn parts<'s>(root: &'s Value, schema: &'s Value) -> impl Iterator<Item = &'s Value> {
    target(root, schema).into_iter().chain(list(schema, "allOf"))
}

/// The [`parts`], and the branches of which a value must meet some.
pub fn alternatives<'s>(root: &'s Value, schema: &'s Value) -> impl Iterator<Item = &'s Value> {
    parts(root, schema).chain(CHOICES.into_iter().flat_map(|keyword| list(schema, keyword)))
}

/// `schemas` and all that `next` leads to, in reading order. Each comes once, so cycles end.
pub fn reach<'s, I: IntoIterator<Item = &'s Value>>(
    mut schemas: Vec<&'s Value>,
    mut next: impl FnMut(&'s Value) -> I,
) -> Vec<&'s Value> {
    let (mut seen, mut found) = (HashSet::new(), Vec::new());
    schemas.reverse();
    while let Some(schema) = schemas.pop() {
        if seen.insert(std::ptr::from_ref(schema)) {
            found.push(schema);
            let start = schemas.len();
            schemas.extend(next(schema));
            schemas[start..].reverse();
        }
    }
    found
}

/// Every value that a `const` or `enum` in the schema or its alternatives names.
pub fn constants<'s>(root: &'s Value, schema: &'s Value) -> Vec<&'s Value> {
    reach(vec![schema], |schema| alternatives(root, schema))
        .into_iter()
        .filter_map(literals)
        .flatten()
        .collect()
}

/// The schemas of a tuple's leading items, and the schema of the rest.
pub fn items(schema: &Value) -> (&[Value], Option<&Value>) {
    match schema.get("items") {
        Some(Value::Array(leading)) => (leading, schema.get("additionalItems")),
        rest => (list(schema, "prefixItems"), rest),
    }
}

pub fn item(schema: &Value, index: usize) -> Option<&Value> {
    let (leading, rest) = items(schema);
    leading.get(index).or(rest)
}

/// Regular expressions, compiled on first use.
#[derive(Default)]
pub struct Patterns<'s>(HashMap<&'s str, Option<Regex>>);

impl<'s> Patterns<'s> {
    /// `None` if the pattern does not compile.
    pub fn matches(&mut self, pattern: &'s str, text: &str) -> Option<bool> {
        let regex = self.0.entry(pattern).or_insert_with(|| Regex::new(pattern).ok());
        regex.as_ref().map(|regex| regex.is_match(text))
    }

    /// The schemas that `properties` and `patternProperties` give to `key`.
    pub fn declared(&mut self, schema: &'s Value, key: &str) -> Vec<&'s Value> {
        let mut found = Vec::from_iter(schema["properties"].get(key));
        for (pattern, member) in entries(schema, "patternProperties") {
            match self.matches(pattern, key) {
                Some(true) => found.push(member),
                Some(false) => {}
                // It might have matched, so the key cannot be called additional.
                None => found.push(&Value::Bool(true)),
            }
        }
        found
    }

    /// The [`declared`](Self::declared) schemas, or else `additionalProperties`.
    pub fn member(&mut self, schema: &'s Value, key: &str) -> Vec<&'s Value> {
        let mut found = self.declared(schema, key);
        if found.is_empty() {
            found.extend(schema.get("additionalProperties"));
        }
        found
    }
}
