//! Finds what in a schema would go unchecked, since `harness_schema` skips what it can't read.

use std::collections::HashMap;

use harness_sdk::prelude::*;
use regex_lite::Regex;

use crate::keywords::{self, Form, IN_PLACE, RANGES, TYPES};

/// Why a schema is refused.
pub struct Flaw {
    /// A JSON pointer to the place.
    pub pointer: String,
    pub cause: String,
    pub remedy: String,
}

fn flaw(pointer: &str, cause: impl Into<String>, remedy: impl Into<String>) -> Flaw {
    Flaw { pointer: pointer.into(), cause: cause.into(), remedy: remedy.into() }
}

/// Tells a schema from other JSON, such as a sample answer, which would let anything pass.
pub fn is_schema(value: &Value) -> bool {
    value.as_object().is_some_and(|members| {
        let forms = || members.keys().map(|key| Form::of(key));
        forms().all(|form| form.is_some()) || forms().flatten().any(|form| form != Form::Annotation)
    })
}

/// Looks at every schema that the root leads to.
pub fn vet(root: &Value) -> Result<(), Flaw> {
    // For each schema seen, those that it applies to the same value.
    let mut in_place: HashMap<String, Vec<String>> = HashMap::new();
    let mut waiting = vec![String::new()];
    while let Some(pointer) = waiting.pop() {
        if in_place.contains_key(&pointer) {
            continue;
        }
        let mut same_value = Vec::new();
        match root.pointer(&pointer) {
            Some(Value::Bool(_)) => {}
            Some(schema @ Value::Object(members)) => {
                for (keyword, value) in members {
                    let inner = subschemas(root, &join(&pointer, keyword), keyword, value)?;
                    if IN_PLACE.contains(&keyword.as_str()) {
                        same_value.extend(inner.iter().cloned());
                    }
                    waiting.extend(inner);
                }
                agrees(schema, &pointer)?;
            }
            _ => {
                let cause = format!("`#{pointer}` must be a schema");
                return Err(flaw(
                    &pointer,
                    cause,
                    r#"write an object, such as {"type": "string"}"#,
                ));
            }
        }
        in_place.insert(pointer, same_value);
    }
    circle(&in_place).map_or(Ok(()), |pointer| {
        let remedy = "refer back only from inside `properties` or `items`";
        Err(flaw(pointer, "a `$ref` leads round in a circle", remedy))
    })
}

/// Checks one keyword, which is at `at`, and gives the pointers of the schemas that it names.
fn subschemas(root: &Value, at: &str, keyword: &str, value: &Value) -> Result<Vec<String>, Flaw> {
    let Some(form) = Form::of(keyword) else {
        return keywords::meant(keyword).map_or(Ok(Vec::new()), |meant| {
            let remedy = format!("write `{meant}`; or `x-{keyword}`, if it is only a note");
            Err(flaw(at, format!("`{keyword}` is no keyword"), remedy))
        });
    };
    match (form, value) {
        (Form::Items | Form::SchemaList, Value::Array(list)) if !list.is_empty() => {
            Ok((0..list.len()).map(|index| format!("{at}/{index}")).collect())
        }
        (Form::Schema | Form::Items, _) => Ok(vec![at.into()]),
        (Form::SchemaMap, Value::Object(members)) => {
            if keyword == "patternProperties" {
                members.keys().try_for_each(|key| compiles(&join(at, key), key))?;
            }
            Ok(members.keys().map(|key| join(at, key)).collect())
        }
        (Form::Reference, Value::String(target)) => Ok(vec![resolve(root, at, target)?]),
        (Form::Pattern, Value::String(pattern)) => compiles(at, pattern).map(|()| Vec::new()),
        (Form::Unchecked(instead), _) if value != true && *value != json!({}) => {
            Err(flaw(at, format!("`{keyword}` can't be checked"), format!("use {instead} instead")))
        }
        _ => wanted(form, value).map_or(Ok(Vec::new()), |wanted| {
            Err(flaw(
                at,
                format!("`{keyword}` has a value of the wrong form"),
                format!("write {wanted}"),
            ))
        }),
    }
}

/// What a value of this form must be, if `value` is not that.
fn wanted(form: Form, value: &Value) -> Option<String> {
    let is_names =
        |value: &Value| value.as_array().is_some_and(|all| all.iter().all(Value::is_string));
    let is_type = |value: &Value| value.as_str().is_some_and(|name| TYPES.contains(&name));
    let filled = value.as_array().filter(|list| !list.is_empty());
    let (is_right, wanted) = match form {
        Form::Types => {
            let is_right = is_type(value) || filled.is_some_and(|all| all.iter().all(is_type));
            return (!is_right).then(|| format!("one of {TYPES:?}, or a list of them"));
        }
        Form::SchemaList => (false, "a list of one or more schemas"),
        Form::SchemaMap => (false, "an object with a schema for each name"),
        Form::Reference | Form::Pattern => (false, "a string"),
        Form::Count => (value.is_u64(), "a whole number, 0 or more, in plain digits"),
        Form::Number => (value.is_number(), "a number"),
        Form::Bound => (value.is_number() || value.is_boolean(), "a number"),
        Form::Positive => (value.as_f64().is_some_and(|step| step > 0.0), "a number above 0"),
        Form::Flag => (value.is_boolean(), "true or false"),
        Form::Names => (is_names(value), "a list of property names, beside `properties`"),
        Form::NamesMap => (
            value.as_object().is_some_and(|members| members.values().all(is_names)),
            "an object with a list of property names for each name",
        ),
        Form::Values => (filled.is_some(), "a list of one or more values"),
        Form::Schema | Form::Items | Form::Any | Form::Annotation | Form::Unchecked(_) => {
            return None;
        }
    };
    (!is_right).then(|| wanted.into())
}

/// Keywords of one schema that contradict each other.
fn agrees(schema: &Value, pointer: &str) -> Result<(), Flaw> {
    let refuse =
        |keyword, cause: String, remedy: &str| Err(flaw(&join(pointer, keyword), cause, remedy));
    for [low, high] in RANGES {
        if schema[low].as_f64().zip(schema[high].as_f64()).is_some_and(|(low, high)| low > high) {
            return refuse(low, format!("`{low}` is above `{high}`"), "correct one of them");
        }
    }
    if schema["items"].is_array() && schema.get("prefixItems").is_some() {
        return refuse(
            "items",
            "`items` is a list, and so is `prefixItems`".into(),
            "keep only one",
        );
    }
    if schema["additionalProperties"] == false && schema.get("patternProperties").is_none() {
        let mut required =
            schema["required"].as_array().into_iter().flatten().flat_map(Value::as_str);
        if let Some(name) = required.find(|name| schema["properties"].get(name).is_none()) {
            let cause = format!("{name:?} is required, but `additionalProperties` forbids it");
            return refuse("required", cause, "add it to `properties`, or correct its spelling");
        }
    }
    Ok(())
}

fn compiles(at: &str, pattern: &str) -> Result<(), Flaw> {
    Regex::new(pattern).map(drop).map_err(|error| {
        let remedy = r"write it without look-around, back-references and `\p{…}` classes";
        flaw(at, format!("the pattern can't be checked: {error}"), remedy)
    })
}

/// The pointer that the `$ref` at `at` names.
fn resolve(root: &Value, at: &str, target: &str) -> Result<String, Flaw> {
    let refuse =
        |what: &str, remedy: &str| flaw(at, format!("the `$ref` {target:?} {what}"), remedy);
    let fragment = target.strip_prefix('#').ok_or_else(|| {
        refuse(
            "is in another document",
            r##"copy that schema into `$defs`, and write "#/$defs/NAME""##,
        )
    })?;
    // Such an `$id` changes what `#` means, and the check would not follow that.
    let mut around = at.match_indices('/').skip(1).filter_map(|(end, _)| root.pointer(&at[..end]));
    if around.any(|outer| outer["$id"].as_str().is_some_and(|id| !id.starts_with('#'))) {
        return Err(refuse(
            "is under an inner `$id`",
            "remove that `$id`, and refer from the root",
        ));
    }
    unescape(fragment).filter(|pointer| root.pointer(pointer).is_some()).ok_or_else(|| {
        refuse("leads nowhere", r##"write a path from the root, such as "#/$defs/NAME""##)
    })
}

/// Undoes a URL's percent escapes.
fn unescape(fragment: &str) -> Option<String> {
    let (mut bytes, mut rest) = (Vec::new(), fragment);
    while let Some((plain, escaped)) = rest.split_once('%') {
        bytes.extend(plain.bytes().chain([u8::from_str_radix(escaped.get(..2)?, 16).ok()?]));
        rest = &escaped[2..];
    }
    String::from_utf8(bytes).ok().map(|start| start + rest)
}

/// A place on or behind a cycle: what is left once all that nothing leads to is taken away.
fn circle(edges: &HashMap<String, Vec<String>>) -> Option<&str> {
    let mut incoming: HashMap<&str, usize> = edges.keys().map(|node| (node.as_str(), 0)).collect();
    edges.values().flatten().for_each(|node| *incoming.entry(node).or_default() += 1);
    let mut free: Vec<&str> =
        incoming.iter().filter(|(_, count)| **count == 0).map(|(node, _)| *node).collect();
    while let Some(node) = free.pop() {
        for next in edges.get(node).into_iter().flatten() {
            let count = incoming.entry(next).or_default();
            *count -= 1;
            free.extend((*count == 0).then_some(next.as_str()));
        }
    }
    incoming.into_iter().filter(|(_, count)| *count > 0).map(|(node, _)| node).min()
}

fn join(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}
