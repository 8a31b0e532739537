//! Copies a schema with its references written out, and only the keywords that APIs take.

use harness_sdk::prelude::*;

use super::keywords::{self, Fate};
use super::{Notes, Object, absorb, has_type};

/// Deeper schemas take any value.
const MAX_DEPTH: usize = 24;
/// Once the copy holds about this much, references are no longer followed.
const EXPANDED_BYTES: usize = 40_000;
/// A schema that needs more work than this is far past the limit on its size.
const MAX_WORK: usize = 1_000_000;

struct Walk<'a> {
    root: &'a Value,
    notes: &'a mut Notes,
    /// The references that lead here.
    following: Vec<&'a Value>,
    /// Roughly, the bytes copied.
    work: usize,
}

pub fn clean(root: &Value, notes: &mut Notes) -> Result<Object, String> {
    let mut walk = Walk { root, notes, following: vec![root], work: 0 };
    let cleaned = walk.schema(root, "", 0);
    if walk.work > MAX_WORK { Err("its schema is far too large".into()) } else { Ok(cleaned) }
}

impl<'a> Walk<'a> {
    fn schema(&mut self, given: &'a Value, place: &str, depth: usize) -> Object {
        let mut schema = self.partial(given, place, depth);
        // The root is completed later, once its branches are merged.
        if depth > 0 {
            self.complete(&mut schema, place);
        }
        schema
    }

    fn partial(&mut self, given: &'a Value, place: &str, depth: usize) -> Object {
        let mut schema = Object::new();
        self.work += 10;
        let given = match given {
            _ if self.work > MAX_WORK => return schema,
            Value::Object(given) if depth < MAX_DEPTH => given,
            Value::Object(_) => {
                self.notes.add(place, "is nested too deeply, and is shown as taking anything");
                return schema;
            }
            // `"name": "string"`
            Value::String(_) => {
                self.notes.add(place, "is only a word, which is taken for its type");
                self.plain(&mut schema, "type", given, place);
                return schema;
            }
            _ => return schema,
        };
        for (keyword, value) in given {
            let nested = match (keyword.as_str(), value) {
                ("properties", Value::Object(all)) => self.properties(all, place, depth),
                ("items", Value::Array(tuple)) | ("prefixItems", Value::Array(tuple)) => {
                    self.notes.add(place, "is a tuple, which is shown as a list");
                    let choices = self.branches(tuple, &format!("{place}[]"), depth);
                    let items =
                        if tuple.is_empty() { json!({}) } else { json!({"anyOf": choices}) };
                    schema.insert("items".into(), items);
                    continue;
                }
                ("items", _) if given.contains_key("prefixItems") => continue,
                ("items", _) => self.schema(value, &format!("{place}[]"), depth + 1).into(),
                ("additionalProperties", Value::Object(_)) => {
                    self.schema(value, &format!("{place}.*"), depth + 1).into()
                }
                // Its patterns are not shown, so this would seem to forbid their keys.
                ("additionalProperties", _) if given.contains_key("patternProperties") => continue,
                ("additionalProperties", Value::Bool(_)) => value.clone(),
                ("anyOf" | "oneOf", Value::Array(all)) if !all.is_empty() => {
                    // Not every API knows `oneOf`, and the original still decides.
                    let choices = self.branches(all, place, depth);
                    schema.entry("anyOf").or_insert(choices);
                    continue;
                }
                _ => {
                    self.plain(&mut schema, keyword, value, place);
                    continue;
                }
            };
            schema.insert(keyword.clone(), nested);
        }
        let flagged = given.get("properties").and_then(Value::as_object).into_iter().flatten();
        let flagged = flagged.filter(|(_, property)| property["required"] == true);
        let flagged = Vec::from_iter(flagged.map(|(name, _)| Value::from(name.as_str())));
        if !flagged.is_empty() {
            absorb(&mut schema, Object::from_iter([("required".into(), flagged.into())]));
        }
        if let Some(reference) = given.get("$ref").and_then(Value::as_str) {
            let target = self.follow(reference, place, depth);
            absorb(&mut schema, target);
        }
        for part in given.get("allOf").and_then(Value::as_array).into_iter().flatten() {
            let mut part = self.partial(part, place, depth + 1);
            part.shift_remove("additionalProperties");
            absorb(&mut schema, part);
        }
        schema
    }

    fn plain(&mut self, schema: &mut Object, keyword: &str, value: &Value, place: &str) {
        let fit = match keywords::judge(keyword, value) {
            Fate::Kept(fit) => fit,
            Fate::Changed(fit) => {
                self.notes.add(place, &format!("has a `{keyword}` that is shown in another form"));
                fit
            }
            Fate::Refused => {
                let what = format!("has a `{keyword}` that an API may refuse, which is not shown");
                return self.notes.add(place, &what);
            }
            Fate::Idle => return,
        };
        self.work += keyword.len() + fit.as_str().map_or_else(|| fit.to_string().len(), str::len);
        schema.insert(keyword.into(), fit);
    }

    fn properties(&mut self, all: &'a Object, place: &str, depth: usize) -> Value {
        let allowed = all.iter().filter(|(_, property)| **property != false);
        let cleaned = allowed.map(|(name, property)| {
            self.work += name.len();
            let place = if place.is_empty() { name.clone() } else { format!("{place}.{name}") };
            (name.clone(), self.schema(property, &place, depth + 1).into())
        });
        Value::Object(cleaned.collect())
    }

    fn branches(&mut self, all: &'a [Value], place: &str, depth: usize) -> Value {
        all.iter().map(|branch| self.schema(branch, place, depth + 1)).collect()
    }

    fn follow(&mut self, reference: &str, place: &str, depth: usize) -> Object {
        let pointer = reference.strip_prefix('#').map(percent_encoding::percent_decode_str);
        let target = pointer.and_then(|pointer| self.root.pointer(&pointer.decode_utf8_lossy()));
        let Some(target) = target else {
            self.notes.add(place, "refers to what it does not hold, which is never fetched");
            return Object::new();
        };
        let is_cycle = self.following.iter().any(|each| std::ptr::eq(*each, target));
        if is_cycle || self.work > EXPANDED_BYTES {
            let why = if is_cycle { "holds itself" } else { "is too large to write out" };
            self.notes.add(place, &format!("{why}, so only its type is shown"));
            let mut outline = Object::new();
            if let Some(kind) = target.get("type") {
                self.plain(&mut outline, "type", kind, place);
            }
            return outline;
        }
        self.following.push(target);
        let cleaned = self.partial(target, place, depth + 1);
        self.following.pop();
        cleaned
    }

    fn complete(&mut self, schema: &mut Object, place: &str) {
        if has_type(schema, "array") && !schema.contains_key("items") {
            self.notes.add(place, "is an array without `items`, which were added");
            schema.insert("items".into(), json!({}));
        }
        if has_type(schema, "object") && !schema.contains_key("properties") {
            self.notes.add(place, "is an object without `properties`, which were added");
            schema.insert("properties".into(), json!({}));
            // Or a model would take it for an object that must stay empty.
            schema.entry("additionalProperties").or_insert(true.into());
        }
        define_required(schema);
    }
}

/// Some APIs refuse a required name that is no property.
pub fn define_required(schema: &mut Object) {
    let Some(Value::Array(required)) = schema.get("required").cloned() else { return };
    if let Value::Object(properties) = schema.entry("properties").or_insert(json!({})) {
        for name in required.iter().filter_map(Value::as_str) {
            properties.entry(name).or_insert(json!({}));
        }
    }
}
