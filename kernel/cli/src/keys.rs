//! A config's schema as a list of its keys, for people.

use std::fmt::Write;

use serde_json::Value;

/// A schema may refer to itself, and comes from a stranger.
const MAX_DEPTH: usize = 6;
const MAX_STEPS: usize = 100_000;

/// Each key with its type and default, and below that its description.
pub fn describe(schema: &Value) -> String {
    let mut walk = Walk { root: schema, steps: MAX_STEPS, text: String::new() };
    walk.members(schema, "", &[]);
    walk.text
}

struct Walk<'a> {
    root: &'a Value,
    steps: usize,
    text: String,
}

impl<'a> Walk<'a> {
    fn members(&mut self, schema: &'a Value, path: &str, above: &[&'a Value]) {
        for form in self.forms(schema, MAX_DEPTH) {
            if above.len() > MAX_DEPTH || above.iter().any(|seen| std::ptr::eq(*seen, form)) {
                continue;
            }
            let above = [above, &[form]].concat();
            let dot = if path.is_empty() { "" } else { "." };
            for (key, member) in form["properties"].as_object().into_iter().flatten() {
                let path = format!("{path}{dot}{key}");
                let mut required = form["required"].as_array().into_iter().flatten();
                self.key(&path, member, required.any(|name| name == key));
                self.members(member, &path, &above);
            }
            self.members(&form["additionalProperties"], &format!("{path}{dot}NAME"), &above);
            self.members(&form["items"], &format!("{path}[]"), &above);
        }
    }

    fn key(&mut self, path: &str, schema: &'a Value, is_required: bool) {
        let (kind, forms) = (self.kind(schema, MAX_DEPTH), self.forms(schema, MAX_DEPTH));
        let is_secret = forms.iter().any(|form| form["writeOnly"] == true);
        let notes = [
            is_required.then(|| "required".into()),
            is_secret.then(|| "secret".into()),
            Some(&schema["default"])
                .filter(|default| !default.is_null() && !is_secret)
                .map(|default| format!("default {default}")),
            (schema["x-accumulate"] == true).then(|| "adds to the layers below".into()),
        ];
        let notes: String = notes.into_iter().flatten().map(|note| format!("; {note}")).collect();
        let _ = writeln!(self.text, "{path}: {kind}{notes}");
        let description = forms.iter().find_map(|form| form["description"].as_str());
        for line in description.unwrap_or_default().lines() {
            let _ = writeln!(self.text, "    {line}");
        }
    }

    fn kind(&mut self, schema: &'a Value, depth: usize) -> String {
        let mut kinds = Vec::new();
        for form in self.forms(schema, depth) {
            let values = form.get("const").into_iter().chain(listed(&form["enum"]));
            let values: Vec<_> = values.filter(|value| !value.is_null()).collect();
            kinds.extend(values.iter().map(ToString::to_string));
            let names = [&form["type"]].into_iter().chain(listed(&form["type"]));
            for name in names.filter_map(Value::as_str).filter(|_| values.is_empty()) {
                kinds.push(match name {
                    "null" => continue,
                    "array" if depth > 0 && form["items"].is_object() => {
                        format!("list of {}", self.kind(&form["items"], depth - 1))
                    }
                    "array" => "list".into(),
                    "object" => "table".into(),
                    name => name.into(),
                });
            }
        }
        kinds.dedup();
        if kinds.is_empty() { "any".into() } else { kinds.join(" | ") }
    }

    /// `schema`, what it refers to, and its branches.
    fn forms(&mut self, schema: &'a Value, depth: usize) -> Vec<&'a Value> {
        if !schema.is_object() || self.steps == 0 {
            return Vec::new();
        }
        self.steps -= 1;
        let root = self.root;
        let target = schema["$ref"].as_str().and_then(|it| root.pointer(it.strip_prefix('#')?));
        let branches = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|it| listed(&schema[it]));
        let inner = target.into_iter().chain(branches).filter(|_| depth > 0);
        [schema].into_iter().chain(inner.flat_map(|inner| self.forms(inner, depth - 1))).collect()
    }
}

fn listed(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
