//! Makes a stranger's schema one that every model API takes.

mod keywords;
mod root;
mod walk;

use harness_sdk::prelude::*;

type Object = serde_json::Map<String, Value>;

const MAX_BYTES: usize = 100_000;
const MAX_NOTES: usize = 12;

pub struct Mended {
    /// What the model is shown. Arguments are still checked against the original.
    pub schema: Value,
    /// What was changed, a line each.
    pub notes: Vec<String>,
}

#[derive(Default)]
struct Notes(Vec<String>);

impl Notes {
    /// `place` is the path of an argument, and empty for the schema itself.
    fn add(&mut self, place: &str, what: &str) {
        let note = match place {
            "" => format!("its schema {what}"),
            _ => format!("the schema of `{place:.80}` {what}"),
        };
        if self.0.len() < MAX_NOTES && !self.0.contains(&note) {
            self.0.push(note);
        }
    }
}

/// Fails with the reason why the tool must be left out.
pub fn schema(original: &Value) -> Result<Mended, String> {
    if !matches!(original, Value::Object(_) | Value::Null | Value::Bool(true)) {
        return Err("its schema is not a JSON object".into());
    }
    let mut notes = Notes::default();
    let cleaned = walk::clean(original, &mut notes)?;
    let schema = Value::Object(root::shape(cleaned, &mut notes)?);
    match schema.to_string().len() {
        0..=MAX_BYTES => Ok(Mended { schema, notes: notes.0 }),
        bytes => Err(format!("its schema has {bytes} bytes, and the limit is {MAX_BYTES}")),
    }
}

fn has_type(schema: &Object, wanted: &str) -> bool {
    match schema.get("type") {
        Some(Value::Array(types)) => types.iter().any(|each| each == wanted),
        only => only.is_some_and(|only| only == wanted),
    }
}

fn take_object(schema: &mut Object, keyword: &str) -> Object {
    match schema.shift_remove(keyword) {
        Some(Value::Object(object)) => object,
        _ => Object::new(),
    }
}

fn take_array(schema: &mut Object, keyword: &str) -> Vec<Value> {
    match schema.shift_remove(keyword) {
        Some(Value::Array(items)) => items,
        _ => Vec::new(),
    }
}

/// Says in words what the schema no longer does.
fn describe(schema: &mut Object, sentence: &str) {
    let before = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    schema.insert("description".into(), format!("{before} {sentence}").trim().into());
}

/// Makes `into` demand what `from` does too, as far as one schema can say.
fn absorb(into: &mut Object, from: Object) {
    for (keyword, value) in from {
        match (into.get_mut(&keyword), value) {
            (Some(Value::Object(own)), Value::Object(more)) if keyword == "properties" => {
                for (name, property) in more {
                    match (own.get_mut(&name), property) {
                        (Some(Value::Object(own)), Value::Object(more)) => absorb(own, more),
                        (_, property) => drop(own.insert(name, property)),
                    }
                }
            }
            (Some(Value::Array(own)), Value::Array(more)) if keyword == "required" => {
                let new = Vec::from_iter(more.into_iter().filter(|name| !own.contains(name)));
                own.extend(new);
            }
            (Some(_), _) => {}
            (None, value) => drop(into.insert(keyword, value)),
        }
    }
}

#[cfg(test)]
mod tests;
