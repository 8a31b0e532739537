//! A config's JSON Schema as a flat list of keys.

use serde_json::Value;

use crate::markdown::{code, join, prose};
use crate::plugins::{items, text};

/// A table with more is listed only where it first occurs.
const MANY_KEYS: usize = 10;

pub struct Key {
    /// Such as `fallbacks[].model` or `prices.NAME.input`.
    pub path: String,
    pub shape: String,
    pub default: String,
    pub meaning: String,
}

pub fn keys(schema: &Value) -> Vec<Key> {
    let mut walk = Walk { root: schema, keys: Vec::new(), open: Vec::new(), told: Vec::new() };
    walk.below(schema, "");
    walk.keys
}

struct Walk<'a> {
    root: &'a Value,
    keys: Vec<Key>,
    /// The tables that the walk is inside, so that a recursive one ends.
    open: Vec<&'a Value>,
    /// Each large table whose keys are listed, and under which path.
    told: Vec<(&'a Value, String)>,
}

impl<'a> Walk<'a> {
    /// The plain schemas of which a value must fit one.
    fn forms(&self, schema: &'a Value) -> Vec<&'a Value> {
        if let Some(pointer) = text(&schema["$ref"]).strip_prefix('#') {
            return self.root.pointer(pointer).map(|it| self.forms(it)).unwrap_or_default();
        }
        let choices: Vec<_> = items(&schema["anyOf"]).chain(items(&schema["oneOf"])).collect();
        if choices.is_empty() || schema.get("properties").is_some() {
            return vec![schema];
        }
        choices.into_iter().flat_map(|choice| self.forms(choice)).collect()
    }

    fn below(&mut self, schema: &'a Value, path: &str) {
        let dotted = |name: &str| format!("{path}.{name}").trim_start_matches('.').to_owned();
        for form in self.forms(schema) {
            if !form.is_object() || self.open.iter().any(|open| std::ptr::eq(*open, form)) {
                continue;
            }
            let told = self.told.iter().find(|(told, _)| std::ptr::eq(*told, form));
            if let (Some((_, first)), Some(key)) = (told, self.keys.last_mut()) {
                key.meaning += &format!(" As a table, it has the keys of {}.", code(first));
                continue;
            }
            if form["properties"].as_object().is_some_and(|keys| keys.len() > MANY_KEYS) {
                self.told.push((form, path.into()));
            }
            self.open.push(form);
            for (name, member) in form["properties"].as_object().into_iter().flatten() {
                let is_required = items(&form["required"]).any(|it| it == name);
                self.keys.push(self.key(dotted(name), member, is_required));
                self.below(member, &dotted(name));
            }
            self.below(&form["items"], &format!("{path}[]"));
            self.below(&form["additionalProperties"], &dotted("NAME"));
            self.open.pop();
        }
    }

    fn key(&self, path: String, schema: &'a Value, is_required: bool) -> Key {
        let mut meaning = prose(text(&schema["description"]));
        for form in self.forms(schema).into_iter().filter(|form| !std::ptr::eq(*form, schema)) {
            if let (Some(value), Some(doc)) = (form.get("const"), form["description"].as_str()) {
                meaning += &format!(" {}: {}", code(value), prose(doc));
            }
        }
        if schema["x-accumulate"] == true {
            meaning += " A later layer adds to it.";
        }
        let default = match &schema["default"] {
            _ if is_required => "required".into(),
            Value::Null => String::new(),
            value => code(value),
        };
        Key { path, shape: self.shape(schema), default, meaning }
    }

    fn shape(&self, schema: &'a Value) -> String {
        let mut words = Vec::new();
        for form in self.forms(schema) {
            let values: Vec<_> = items(&form["enum"]).chain(form.get("const")).collect();
            let kinds: Vec<_> =
                items(&form["type"]).chain([&form["type"]]).filter_map(Value::as_str).collect();
            if !values.is_empty() {
                words.extend(values.into_iter().filter(|value| !value.is_null()).map(code));
            } else if kinds.is_empty() {
                words.push("anything".into());
            } else {
                words.extend(kinds.into_iter().filter_map(|kind| self.word(kind, form)));
            }
        }
        words.dedup();
        join(words, " or ")
    }

    /// TOML has no null, so that has no word.
    fn word(&self, kind: &str, form: &'a Value) -> Option<String> {
        let inner = |schema| {
            let shape = self.shape(schema);
            if shape.contains(" or ") { format!("({shape})") } else { shape }
        };
        Some(match (kind, &form["minimum"], &form["maximum"]) {
            ("null", ..) => return None,
            ("array", ..) => format!("list of {}", inner(&form["items"])),
            ("object", ..) if form["additionalProperties"].is_object() => {
                format!("table of {}", inner(&form["additionalProperties"]))
            }
            ("object", ..) => "table".into(),
            ("string", ..) if form["writeOnly"] == true => "secret".into(),
            (_, Value::Number(least), Value::Number(most)) => format!("{kind}, {least} to {most}"),
            (_, Value::Number(least), _) => format!("{kind}, from {least}"),
            _ => kind.into(),
        })
    }
}
