//! `Mcp-Param-*`: the arguments that a tool's schema marks with `x-mcp-header`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use harness_sdk::prelude::*;
use http::HeaderName;

const MARK: &str = "x-mcp-header";

/// A header's name, and the keys that lead to its argument.
type Marked<'a> = (String, Vec<&'a str>);

/// The headers of a call.
pub fn of_arguments(schema: &Value, arguments: &Value) -> Vec<(String, String)> {
    let header = |(name, path): Marked<'_>| {
        let text = match path.iter().try_fold(arguments, |value, key| value.get(key))? {
            Value::String(text) => text.clone(),
            value @ (Value::Bool(_) | Value::Number(_)) => value.to_string(),
            _ => return None,
        };
        Some((name, encode(text)))
    };
    marked(schema).unwrap_or_default().into_iter().filter_map(header).collect()
}

/// Why a tool with this schema can't be called over HTTP, if it can't.
pub fn fault(schema: &Value) -> Option<&'static str> {
    marked(schema).err()
}

fn marked(schema: &Value) -> Result<Vec<Marked<'_>>, &'static str> {
    let mut found = Vec::new();
    visit(schema, Some(Vec::new()), &mut found)?;
    Ok(found)
}

/// `path` is `None` once anything but `properties` lies between the root and `schema`.
fn visit<'a>(
    schema: &'a Value,
    path: Option<Vec<&'a str>>,
    found: &mut Vec<Marked<'a>>,
) -> Result<(), &'static str> {
    for part in schema.as_array().into_iter().flatten() {
        visit(part, None, found)?;
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            MARK => {
                let path = path.clone().filter(|path| !path.is_empty());
                let path = path.ok_or("it is not on a plain property")?;
                let name = value.as_str().and_then(|name| HeaderName::try_from(name).ok());
                let name = format!("mcp-param-{}", name.ok_or("it is not a header's name")?);
                if !matches!(schema["type"].as_str(), Some("string" | "integer" | "boolean")) {
                    return Err("its property is not a string, an integer or a boolean");
                } else if found.iter().any(|(other, _)| *other == name) {
                    return Err("two properties have the same one");
                }
                found.push((name, path));
            }
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                for (key, part) in value.as_object().into_iter().flatten() {
                    let path = path.as_deref().filter(|_| keyword == "properties");
                    visit(part, path.map(|path| [path, &[key]].concat()), found)?;
                }
            }
            "const" | "default" | "enum" | "examples" => {}
            _ => visit(value, None, found)?,
        }
    }
    Ok(())
}

fn encode(text: String) -> String {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text;
    let looks_encoded = text.starts_with("=?base64?") && text.ends_with("?=");
    if is_plain && !looks_encoded {
        return text;
    }
    format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
}
