//! A run's inputs.

use std::collections::BTreeMap;

use harness_schema::Options;
use harness_sdk::prelude::*;
use serde_json::Number;

use crate::fault::choose;
use crate::plan::Plan;

pub const TYPES: [&str; 6] = ["string", "number", "integer", "boolean", "array", "object"];

#[derive(Default)]
pub struct Input {
    pub name: String,
    pub description: String,
    /// Without it, that of the default.
    pub kind: Option<&'static str>,
    /// Without it, the input must be given.
    pub default: Option<Value>,
}

pub fn complete(
    plan: &Plan,
    mut given: BTreeMap<String, Value>,
) -> Result<BTreeMap<String, Value>> {
    let names = plan.inputs.iter().map(|input| input.name.as_str());
    if let Some(name) = given.keys().find(|name| !names.clone().any(|known| known == *name)) {
        return Err(Error::config(format!("the workflow has no input `{name:.80}`"))
            .at(&plan.file)
            .remedy(choose(name, names)));
    }
    let complete = plan.inputs.iter().map(|input| {
        let value = match given.remove(&input.name) {
            Some(value) => input.convert(value),
            None => input.default.clone().ok_or_else(|| {
                let about = if input.description.is_empty() {
                    String::new()
                } else {
                    format!(": {}", input.description)
                };
                Error::config(format!("the input `{}` is missing{about}", input.name))
                    .remedy(format!("give it, as with `--input {}=VALUE`", input.name))
            }),
        };
        Ok((input.name.clone(), value.map_err(|error| error.at(&plan.file))?))
    });
    complete.collect()
}

impl Input {
    /// `None` if anything will do.
    pub fn kind(&self) -> Option<&'static str> {
        self.kind.or(match self.default {
            Some(Value::Bool(_)) => Some("boolean"),
            Some(Value::Number(_)) => Some("number"),
            Some(Value::Array(_)) => Some("array"),
            Some(Value::Object(_)) => Some("object"),
            _ => None,
        })
    }

    pub fn convert(&self, given: Value) -> Result<Value> {
        let Some(kind) = self.kind() else { return Ok(given) };
        let text = given.as_str().filter(|_| kind != "string").map(str::trim);
        // A number by its default alone may be a version or an id, and stays as it is written.
        let would_change =
            |text: &str| text.parse::<Number>().is_ok_and(|number| number.to_string() != text);
        if self.kind.is_none() && kind == "number" && text.is_some_and(would_change) {
            return Ok(given);
        } else if text.is_some_and(|text| harness_schema::long_integer(text) == Some(text)) {
            return Err(Error::config(format!(
                "the input `{}` does not fit in 64 bits",
                self.name
            ))
            .remedy("give it `type: string` in the file"));
        }
        let parsed = text.and_then(|text| harness_schema::parse_exactly(text).ok());
        let mut value = parsed.unwrap_or(given);
        match harness_schema::check(&json!({ "type": kind }), &mut value, Options::default())
            .is_empty()
        {
            true => Ok(value),
            false => {
                Err(Error::config(format!("the input `{}` must be of the type {kind}", self.name))
                    .remedy("write it as JSON, such as 3, true or [\"a\", \"b\"]"))
            }
        }
    }
}
