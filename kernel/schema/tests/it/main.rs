//! Tests of the public API. Cases are rows of JSON text, with the exact messages expected.

mod bounds;
mod coercion;
mod derived;
mod digits;
mod keywords;
mod lookup;

use harness_schema::{Options, check};
use serde_json::Value;

const STRICT: Options = Options { coerce: false, closed: false };
const COERCE: Options = Options { coerce: true, closed: false };
const CLOSED: Options = Options { coerce: false, closed: true };

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// Each problem as a line of "cause; remedy".
fn messages(schema: &Value, value: &mut Value, options: Options) -> String {
    let lines: Vec<_> = check(schema, value, options)
        .iter()
        .map(|p| format!("{}; {}", p.cause, p.remedy))
        .collect();
    lines.join("\n")
}

/// Checks rows of schema, value and messages, and shows every row that fails.
#[track_caller]
fn table(options: Options, rows: &[(&str, &str, &str)]) {
    let mut failures = String::new();
    for (schema, value, expected) in rows {
        let actual = messages(&parse(schema), &mut parse(value), options);
        if actual != *expected {
            failures += &format!("\n   value: {value}\nexpected: {expected}\n  actual: {actual}\n");
        }
    }
    assert!(failures.is_empty(), "{failures}");
}
