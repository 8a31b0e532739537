//! The phrases that messages are made of. All are short and safe to print on a terminal.

use std::collections::HashSet;

use serde_json::Value;

use crate::schema::{alternatives, constants, entries, parts, reach, required};
use crate::types::Types;
use crate::{Step, nearest};

const MAX_QUOTED: usize = 40;
const MAX_PATTERN: usize = 120;
const MAX_LISTED: usize = 24;

/// The value at `path`, as the subject of a sentence.
pub fn name(path: &[Step]) -> String {
    if path.is_empty() {
        return "the value".into();
    }
    let mut name = String::new();
    for step in path {
        name += &match step {
            Step::Index(index) => format!("[{index}]"),
            Step::Key(key) if name.is_empty() => bare(key),
            Step::Key(key) => format!(".{}", bare(key)),
        };
    }
    format!("`{name}`")
}

pub fn key(key: &str) -> String {
    format!("`{}`", bare(key))
}

/// A key, in quotes only if a path would be misread without them.
fn bare(key: &str) -> String {
    let is_plain =
        !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-$@/:".contains(c));
    if is_plain { clip(key, MAX_QUOTED, &[]) } else { string(key) }
}

pub fn quote(value: &Value) -> String {
    value.as_str().map_or_else(|| clip(&value.to_string(), MAX_QUOTED, &[]), string)
}

fn string(text: &str) -> String {
    format!("\"{}\"", clip(text, MAX_QUOTED, &['"', '\\']))
}

pub fn pattern(pattern: &str) -> String {
    clip(pattern, MAX_PATTERN, &[])
}

/// Cuts `text` short, and escapes `special` characters and those that steer a terminal.
fn clip(text: &str, limit: usize, special: &[char]) -> String {
    let mut out = String::new();
    let mut chars = text.chars();
    for c in chars.by_ref().take(limit) {
        let steers =
            c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match c {
            '\n' | '\r' | '\t' => out.extend(c.escape_default()),
            _ if steers => out += &format!("\\u{:04x}", u32::from(c)),
            _ if special.contains(&c) => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
    out.extend(chars.next().map(|_| '…'));
    out
}

/// Whether a value makes a short, telling example that reads the same in TOML and JSON.
pub fn is_portable(value: &Value) -> bool {
    let is_plain = |value: &Value| {
        value.is_number() || value.is_boolean() || value.as_str().is_some_and(|s| !s.is_empty())
    };
    let is_plain_list =
        value.as_array().is_some_and(|items| !items.is_empty() && items.iter().all(is_plain));
    (is_plain(value) || is_plain_list) && {
        let text = value.to_string();
        clip(&text, MAX_QUOTED, &[]) == text
    }
}

pub fn counted(count: u64, unit: &str) -> String {
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

pub fn distinct(mut items: Vec<String>) -> Vec<String> {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(item.clone()));
    items
}

pub fn series(items: &[String]) -> String {
    match items.split_at_checked(MAX_LISTED) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => items.join(", "),
    }
}

/// The types in plain words. Null goes unsaid beside others, as TOML cannot write it.
pub fn noun(types: Types) -> String {
    let number = if types.overlaps(Types::FRACTION) { "a number" } else { "a whole number" };
    let all = [
        (Types::STRING, "a string"),
        (Types::ALL.numeric(), number),
        (Types::BOOLEAN, "true or false"),
        (Types::ARRAY, "a list"),
        (Types::OBJECT, "an object"),
    ];
    let nouns: Vec<_> =
        all.into_iter().filter(|&(one, _)| types.overlaps(one)).map(|(_, noun)| noun).collect();
    match types {
        Types::ALL => "a value".into(),
        Types::NULL => "null".into(),
        Types::NONE => "absent".into(),
        _ => nouns.join(" or "),
    }
}

/// What any of `forms` accepts, to follow "must be".
pub fn wanted(root: &Value, forms: &[&Value]) -> String {
    let mut types =
        forms.iter().map(|form| Types::unlisted(root, form)).fold(Types::NONE, Types::or);
    let (nulls, listed): (Vec<_>, Vec<_>) =
        forms.iter().flat_map(|form| constants(root, form)).partition(|c| c.is_null());
    if !nulls.is_empty() {
        types = types.or(Types::NULL);
    }
    let listed = match distinct(listed.into_iter().map(quote).collect()).as_slice() {
        [] => return noun(types),
        [only] => only.clone(),
        many => format!("one of {}", series(many)),
    };
    if Types::NULL.covers(types) {
        return listed;
    }
    let variants = reach(forms.to_vec(), |form| alternatives(root, form))
        .into_iter()
        .filter(|form| is_variant(form));
    let keys: Vec<_> = variants.flat_map(required).map(key).collect();
    if keys.is_empty() || !Types::OBJECT.or(Types::NULL).covers(types) {
        return format!("{listed}, or {}", noun(types));
    }
    let which = if keys.len() == 1 { "the key" } else { "one of the keys" };
    format!("{listed}, or an object with {which} {}", series(&keys))
}

/// Whether this is an object of one fixed key, as serde writes an enum variant by default.
pub fn is_variant(schema: &Value) -> bool {
    schema["additionalProperties"] == false
        && entries(schema, "properties").count() == 1
        && required(schema).count() == 1
}

/// The remedy for an unknown key.
pub fn other_keys<'a>(
    given: &str,
    known: Vec<&str>,
    patterns: impl Iterator<Item = &'a str>,
) -> String {
    if let Some(meant) = nearest(given, known.iter().copied()) {
        return format!("did you mean {}?", key(meant));
    }
    let patterns = patterns.map(|text| format!("any matching `{}`", pattern(text)));
    match distinct(known.into_iter().map(bare).chain(patterns).collect()).as_slice() {
        [] => "remove it: no keys are allowed here".into(),
        known => format!("known keys: {}", series(known)),
    }
}

/// The remedy for a key that `propertyNames` refuses.
pub fn rename(root: &Value, names: &Value, given: &str) -> String {
    let known: Vec<_> = constants(root, names).into_iter().filter_map(Value::as_str).collect();
    if !known.is_empty() || names == false {
        return other_keys(given, known, std::iter::empty());
    }
    let mut rules = Vec::new();
    for schema in reach(vec![names], |schema| parts(root, schema)) {
        rules.extend(schema["pattern"].as_str().map(|text| format!("matches `{}`", pattern(text))));
        for (keyword, relation) in [("minLength", "at least"), ("maxLength", "at most")] {
            rules.extend(
                schema[keyword]
                    .as_u64()
                    .map(|n| format!("has {relation} {}", counted(n, "character"))),
            );
        }
    }
    if rules.is_empty() {
        "rename it".into()
    } else {
        format!("use a key that {}", rules.join(" and "))
    }
}
