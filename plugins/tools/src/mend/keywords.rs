//! The keywords that hold no schema, and the values of them that APIs take.

use harness_sdk::prelude::*;

const MAX_DESCRIPTION_BYTES: usize = 2000;
const MAX_CHOICES: usize = 500;

/// What servers write for each type.
const TYPES: [(&str, &[&str]); 7] = [
    ("string", &["str", "text"]),
    ("integer", &["int", "long"]),
    ("number", &["float", "double"]),
    ("boolean", &["bool"]),
    ("array", &["list"]),
    ("object", &["dict", "map"]),
    ("null", &["none"]),
];

pub enum Fate {
    Kept(Value),
    /// In this form instead.
    Changed(Value),
    /// An API would refuse it.
    Refused,
    /// It tells a model nothing that is worth its tokens.
    Idle,
}

pub fn judge(keyword: &str, value: &Value) -> Fate {
    let is_fit = match keyword {
        "type" => return types(value),
        "enum" => return distinct(value, |_| true, MAX_CHOICES),
        // Draft 3 has `required: true` on the property, which its parent reads.
        "required" if value.is_boolean() || *value == json!([]) => return Fate::Idle,
        "required" => return distinct(value, Value::is_string, usize::MAX),
        "description" => return value.as_str().map_or(Fate::Idle, description),
        "default" if value.is_null() => return Fate::Idle,
        "default" | "const" => true,
        "format" => value.is_string(),
        "pattern" => value.as_str().is_some_and(is_portable),
        "examples" => value.is_array(),
        "uniqueItems" => value.is_boolean(),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        "multipleOf" => value.as_f64().is_some_and(|step| step > 0.0),
        "minLength" | "maxLength" | "minItems" | "maxItems" => value.is_u64(),
        _ => return Fate::Idle,
    };
    if is_fit { Fate::Kept(value.clone()) } else { Fate::Refused }
}

fn description(text: &str) -> Fate {
    match text.floor_char_boundary(MAX_DESCRIPTION_BYTES) {
        end if end < text.len() => Fate::Changed(format!("{}…", &text[..end]).into()),
        _ => Fate::Kept(text.into()),
    }
}

fn types(value: &Value) -> Fate {
    let known = |given: &Value| {
        let given = given.as_str().unwrap_or("null").to_ascii_lowercase();
        let is_it = |(name, others): &&(&str, &[&str])| *name == given || others.contains(&&*given);
        TYPES.iter().find(is_it).map(|(name, _)| Value::from(*name))
    };
    let fit = match value {
        Value::String(_) => known(value),
        Value::Array(all) => match all.iter().map(known).collect::<Option<Value>>() {
            Some(all)
                if let Fate::Kept(all) | Fate::Changed(all) = distinct(&all, |_| true, 99) =>
            {
                Some(all)
            }
            _ => None,
        },
        _ => None,
    };
    fit.map_or(Fate::Refused, |fit| compared(value, fit))
}

fn distinct(value: &Value, is_fit: fn(&Value) -> bool, most: usize) -> Fate {
    let all = value.as_array().filter(|all| all.len() <= most).into_iter().flatten();
    let mut seen = std::collections::HashSet::new();
    let fit = Vec::from_iter(all.filter(|each| is_fit(each) && seen.insert(*each)).cloned());
    if fit.is_empty() { Fate::Refused } else { compared(value, fit.into()) }
}

fn compared(given: &Value, fit: Value) -> Fate {
    if fit == *given { Fate::Kept(fit) } else { Fate::Changed(fit) }
}

/// APIs compile a pattern, each with its own engine.
fn is_portable(pattern: &str) -> bool {
    let has_own_syntax = pattern.replace("(?:", "(").contains("(?");
    pattern.len() <= 500 && !has_own_syntax && regex_lite::Regex::new(pattern).is_ok()
}
