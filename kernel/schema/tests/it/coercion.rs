//! What is rewritten, and what is left alone.

use harness_schema::{Options, check};

use crate::{COERCE, STRICT, parse};

const INTEGER: &str = r#"{"type":"integer"}"#;
const NUMBER: &str = r#"{"type":"number"}"#;
const PAIR: &str = r#"{"properties":{"a":{"type":"integer"},"b":{"type":["string","null"]},"c":{"type":"boolean"}},"required":["c"]}"#;

/// Rows of schema, value before and value after, which are all valid or all invalid.
#[track_caller]
fn rewrites(options: Options, valid: bool, rows: &[(&str, &str, &str)]) {
    for (schema, before, after) in rows {
        let mut value = parse(before);
        let problems = check(&parse(schema), &mut value, options);
        assert_eq!(
            (value.to_string().as_str(), problems.is_empty()),
            (*after, valid),
            "{before} in {schema}"
        );
    }
}

#[test]
#[rustfmt::skip]
fn repairs_what_has_one_meaning() {
    rewrites(COERCE, true, &[
        (INTEGER, r#""3000""#, "3000"),
        (INTEGER, r#""3000.0""#, "3000"),
        (INTEGER, r#""-3e3""#, "-3000"),
        (INTEGER, "3000.0", "3000"),
        (INTEGER, r#""18446744073709551615.0""#, "18446744073709551615"),
        (NUMBER, r#""1.5""#, "1.5"),
        (r#"{"enum":[1,2]}"#, r#""2""#, "2"),
        (r#"{"items":{"type":"boolean"}}"#, r#"["true","false"]"#, "[true,false]"),
        (PAIR, r#"{"a":null,"b":null,"c":true}"#, r#"{"b":null,"c":true}"#),
        (r#"{"type":["integer","string"]}"#, r#""1""#, r#""1""#),
        (r#"{"items":{"anyOf":[{"type":"integer"},{"const":"1"}]}}"#, r#"["1","2"]"#, r#"["1",2]"#),
        (r#"{"anyOf":[{"properties":{"a":{"type":"integer"}},"required":["z"]},{"properties":{"b":{"type":"integer"}}}]}"#,
         r#"{"a":"1","b":"2"}"#, r#"{"a":"1","b":2}"#),
    ]);
}

#[test]
#[rustfmt::skip]
fn repairs_nothing_else() {
    let rows = [
        (INTEGER, r#""3000.5""#),
        (INTEGER, r#""3000.00000000000000001""#),
        (INTEGER, r#""18446744073709551616""#),
        (INTEGER, r#""1e30""#),
        (INTEGER, r#"" 1""#),
        (INTEGER, r#""1 ""#),
        (INTEGER, r#""007""#),
        (INTEGER, r#""""#),
        (INTEGER, "true"),
        (NUMBER, r#""NaN""#),
        (NUMBER, r#""1e-999""#),
        (NUMBER, r#""0.12345678901234567890123""#),
        (r#"{"type":"boolean"}"#, r#""True""#),
        (r#"{"type":"string"}"#, "1"),
        (r#"{"type":"array"}"#, r#""[]""#),
        (PAIR, r#"{"c":null}"#),
        (r#"{"oneOf":[{"type":"integer","minimum":5},{"type":"null"}]}"#, r#""1""#),
    ];
    rewrites(COERCE, false, &rows.map(|(schema, value)| (schema, value, value)));
}

#[test]
fn normalises_integers_without_coercion() {
    let optional = r#"{"anyOf":[{"items":{"type":"integer"}},{"type":"null"}]}"#;
    rewrites(
        STRICT,
        true,
        &[(INTEGER, "3.0", "3"), (optional, "[3.0]", "[3]"), (NUMBER, "3.0", "3.0")],
    );
    rewrites(STRICT, false, &[(INTEGER, r#""3""#, r#""3""#)]);
}
