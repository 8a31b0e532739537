//! Whether a provider can enforce an output schema.

use harness_sdk::prelude::*;

use crate::leaf::{items, text};
use crate::settings::SchemaMode;
use crate::{Ask, Fields};

/// What every strict mode knows. Any other keyword may get a request refused.
const KEYWORDS: &[&str] = &[
    "$schema",
    "additionalProperties",
    "anyOf",
    "const",
    "description",
    "enum",
    "items",
    "properties",
    "required",
    "title",
    "type",
];
const OPENAI_KEYWORDS: &[&str] = &[
    "$defs",
    "$ref",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "maxItems",
    "maximum",
    "minItems",
    "minimum",
    "multipleOf",
];
const MAX_DEPTH: usize = 10;

/// The form of answer to ask for.
pub enum Format<'a> {
    /// JSON that fits this schema.
    Schema(&'a Value),
    /// Any JSON object.
    Object,
}

impl<'a> Format<'a> {
    /// `None` if there is no schema, the provider has no mode, or the answer is not an object,
    /// which is all that those modes can give.
    pub fn of(ask: &Ask<'a>) -> Option<Self> {
        let schema = &ask.header.output_schema;
        match ask.settings.schema_mode {
            _ if schema["type"] != "object" => None,
            SchemaMode::JsonSchema => Some(Self::Schema(schema)),
            SchemaMode::JsonObject => Some(Self::Object),
            SchemaMode::Off => None,
        }
    }
}

/// The schema as both of OpenAI's protocols describe one.
pub fn described(schema: &Value) -> Value {
    let strict = is_strict(schema, OPENAI_KEYWORDS);
    json!({ "name": "answer", "schema": schema, "strict": strict })
}

/// Whether every value has a type, every object is closed and requires all of its properties, and
/// no keyword is used beyond the plainest and these `more`.
pub fn is_strict(schema: &Value, more: &[&str]) -> bool {
    schema.get("anyOf").is_none() && qualifies(schema, more, 0)
}

fn qualifies(schema: &Value, more: &[&str], depth: usize) -> bool {
    let Some(keywords) = schema.as_object().filter(|_| depth < MAX_DEPTH) else { return false };
    let has = |keyword| keywords.contains_key(keyword);
    let is = |kind: &str| schema["type"] == kind || items(&schema["type"]).contains(&kind.into());
    let map = |keyword| schema[keyword].as_object().into_iter().flat_map(Fields::iter);
    let is_known = |keyword: &str| KEYWORDS.contains(&keyword) || more.contains(&keyword);
    let required = items(&schema["required"]);
    let is_closed = schema["additionalProperties"] == false
        && has("properties")
        && map("properties").count() == required.len()
        && map("properties").all(|(name, _)| required.iter().any(|each| each == name));
    let is_plain_link = keywords.len() == 1 && text(&schema["$ref"]).starts_with('#');
    let named = map("properties").chain(map("$defs")).map(|(_, inner)| inner);
    let mut inner = named.chain(items(&schema["anyOf"])).chain(schema.get("items"));

    keywords.keys().all(|keyword| is_known(keyword))
        && if has("$ref") { is_plain_link } else { has("type") || has("anyOf") }
        && (is_closed || !is("object"))
        && (has("items") || !is("array"))
        && inner.all(|inner| qualifies(inner, more, depth + 1))
}
