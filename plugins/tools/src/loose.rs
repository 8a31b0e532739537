//! Makes a stranger's schema refuse only what is surely wrong. Its own tool checks the rest.

use harness_schema::Problem;
use harness_sdk::prelude::*;

/// Their keys are names, not keywords.
const MAPS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
/// They hold data, not schemas.
const DATA: [&str; 5] = ["const", "enum", "default", "examples", "dependentRequired"];

/// The checker passes whatever it can't follow, such as a remote `$ref` or a `format`. Under these
/// keywords, to pass is to be refused.
pub fn loosen(schema: &mut Value) {
    let keywords = match schema {
        Value::Array(schemas) => return schemas.iter_mut().for_each(loosen),
        Value::Object(keywords) => keywords,
        _ => return,
    };
    if let Some(choices) = keywords.shift_remove("oneOf") {
        keywords.entry("anyOf").or_insert(choices);
    }
    // An `if` that is left without them does nothing.
    for keyword in ["not", "then", "else", "maxContains"] {
        keywords.shift_remove(keyword);
    }
    for (keyword, inner) in keywords {
        match inner {
            Value::Object(named) if MAPS.contains(&keyword.as_str()) => {
                named.values_mut().for_each(loosen);
            }
            _ if DATA.contains(&keyword.as_str()) => {}
            _ => loosen(inner),
        }
    }
}

/// Whether it has arguments that its `properties` do not list.
pub fn is_open(schema: &Value) -> bool {
    let Some(listed) = schema["properties"].as_object() else { return true };
    let mut required = schema["required"].as_array().into_iter().flatten().flat_map(Value::as_str);
    listed.is_empty() || required.any(|key| !listed.contains_key(key))
}

/// Whether the checker gave up, which says nothing of the arguments.
pub fn is_surrender(problem: &Problem) -> bool {
    problem.path.is_empty() && problem.cause.contains("too much work")
}
