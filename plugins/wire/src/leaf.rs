//! Leaves of an event, borrowed from its text. Servers disagree on their types, so they stay raw
//! until they are needed.

use harness_sdk::prelude::*;
use serde_json::value::RawValue;

/// Any JSON but null.
pub type Leaf<'a> = Option<&'a RawValue>;

/// The leaf, if it is a string with something in it.
pub fn filled(leaf: Leaf<'_>) -> Leaf<'_> {
    leaf.filter(|leaf| leaf.get().starts_with('"') && leaf.get().len() > 2)
}

/// Whether an `error` field holds one, and is not just a way to say that there is none.
pub fn is_error(leaf: Leaf<'_>) -> bool {
    leaf.is_some_and(|leaf| !matches!(leaf.get(), "{}" | "\"\"" | "false"))
}

/// A short string or a number, as text. Empty for anything else.
pub fn word(leaf: Leaf<'_>) -> String {
    match parsed(leaf) {
        Value::String(text) => text,
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}

/// The leaf as a value, or null.
pub fn parsed(leaf: Leaf<'_>) -> Value {
    leaf.and_then(|leaf| serde_json::from_str(leaf.get()).ok()).unwrap_or_default()
}

/// The largest count at these JSON pointers, or 0.
pub fn count(usage: &Value, places: &[&str]) -> u64 {
    let counts = places.iter().filter_map(|place| usage.pointer(place)?.as_f64());
    counts.map(|count| count as u64).max().unwrap_or(0)
}

/// The string, or nothing if it is not one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The array's items, or none if it is not one.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
