//! Each keyword, in handwritten schemas.

use harness_schema::{Kind, Step, check};
use serde_json::json;

use crate::{CLOSED, STRICT, table};

#[test]
#[rustfmt::skip]
fn scalars() {
    table(STRICT, &[
        ("true", "1", ""),
        ("false", "1", "the value is not allowed; remove it"),
        (r#"{"type":["string","array"]}"#, "1", "the value must be a string or a list, but is 1; write a string or a list"),
        (r#"{"type":"boolean","default":true}"#, "{}", "the value must be true or false, but is an object; write true or false"),
        (r#"{"type":"string","nullable":true}"#, "null", ""),
        (r#"{"type":"string","examples":["a"]}"#, "null", r#"the value must be a string, but is null; write a string, such as "a""#),
        (r#"{"const":{"a":1,"b":[2]}}"#, r#"{"b":[2.0],"a":1}"#, ""),
        (r#"{"const":1}"#, "2", "the value must be 1, but is 2; write 1"),
        (r#"{"minLength":2}"#, r#""é""#, "the value must have at least 2 characters, but has 1; add 1 character"),
        (r#"{"maxLength":1}"#, r#""abc""#, "the value must have at most 1 character, but has 3; remove 2 characters"),
        (r#"{"pattern":"^\\d+$"}"#, r#""x""#, r#"the value must match the pattern `^\d+$`, but is "x"; write a string that does"#),
        (r#"{"pattern":"(?=a)"}"#, r#""x""#, ""),
        (r#"{"minimum":1.5}"#, "1", "the value must be at least 1.5, but is 1; write a number, such as 1.5"),
        (r#"{"exclusiveMinimum":0}"#, "0", "the value must be greater than 0, but is 0; write a number that is greater than 0"),
        (r#"{"maximum":1,"exclusiveMaximum":true}"#, "1", "the value must be less than 1, but is 1; write a number that is less than 1"),
        (r#"{"maximum":9007199254740992}"#, "9007199254740993", "the value must be at most 9007199254740992, but is 9007199254740993; write a number, such as 9007199254740992"),
        (r#"{"format":"uint64"}"#, "1e18", "the value is too large to be exact in this form; write it in plain digits"),
        (r#"{"multipleOf":0.1}"#, "0.3", ""),
        (r#"{"multipleOf":5}"#, "7", "the value must be a multiple of 5, but is 7; write a number, such as 5"),
    ]);
}

#[test]
#[rustfmt::skip]
fn containers() {
    table(STRICT, &[
        (r#"{"required":["a"]}"#, "{}", "`a` is missing; add `a`"),
        (r#"{"dependentRequired":{"a":["b"]}}"#, r#"{"a":1}"#, "`b` is missing, and `a` needs it; add `b`"),
        (r#"{"properties":{"a":{}},"patternProperties":{"^x":{"type":"null"}},"additionalProperties":false}"#, r#"{"x1":1,"q":1}"#,
         "unknown key `q`; known keys: a, any matching `^x`\n`x1` must be null, but is 1; write null"),
        (r#"{"patternProperties":{"(?=x)":false},"additionalProperties":false}"#, r#"{"x":1}"#, ""),
        (r#"{"propertyNames":{"pattern":"^a"}}"#, r#"{"b.c":1}"#, r#"key `"b.c"` is not allowed; use a key that matches `^a`"#),
        (r#"{"minProperties":1}"#, "{}", "the value must have at least 1 key, but has 0; add 1 key"),
        (r#"{"maxProperties":0}"#, r#"{"a":1}"#, "the value must have at most 0 keys, but has 1; remove 1 key"),
        (r#"{"prefixItems":[true],"items":false}"#, "[1,2]", "`[1]` is not allowed; remove it"),
        (r#"{"items":[{"type":"string"}]}"#, "[1,2]", "`[0]` must be a string, but is 1; write a string"),
        (r#"{"minItems":2,"maxItems":2}"#, "[1]", "the value must have exactly 2 items, but has 1; add 1 item"),
        (r#"{"uniqueItems":true}"#, r#"[{"a":1,"b":2},0,{"b":2,"a":1.0}]"#, "`[2]` repeats `[0]`; remove it"),
        (r#"{"contains":{"const":1}}"#, "[2,1]", ""),
        (r#"{"contains":{"type":"string"}}"#, "[2]", "the value must have at least 1 matching item, but has 0; add a string that fits the schema's `contains`"),
    ]);
}

#[test]
#[rustfmt::skip]
fn composition() {
    let conditional = r#"{"if":{"type":"string"},"then":{"const":"a"},"else":{"const":0}}"#;
    let either = r#"{"oneOf":[{"required":["a"]},{"required":["b"]}]}"#;
    table(STRICT, &[
        (r#"{"allOf":[{"type":"string"},{"type":"string"}]}"#, "1", "the value must be a string, but is 1; write a string"),
        (r#"{"anyOf":[{"const":"auto"},{"type":"integer"}]}"#, r#""Auto""#, r#"the value must be "auto", or a whole number, but is "Auto"; did you mean "auto"?"#),
        (either, r#"{"a":1}"#, ""),
        (either, "{}", "the value must have one of the keys `a`, `b`; add one of them"),
        (either, r#"{"a":1,"b":1}"#, "the value fits more than one of its allowed forms; keep only one of `a`, `b`"),
        (r#"{"not":{"const":1}}"#, "1", "the value must not be 1; write a different value"),
        (r#"{"not":{"required":["a"]}}"#, r#"{"a":1}"#, "the value must not have `a`; remove `a`"),
        (conditional, r#""zz""#, r#"the value must be "a", but is "zz"; write "a""#),
        (conditional, "1", "the value must be 0, but is 1; write 0"),
        (r##"{"$ref":"#/$defs/a~1b%20c","$defs":{"a/b c":{"const":0}}}"##, "1", "the value must be 0, but is 1; write 0"),
        (r#"{"$ref":"other.json"}"#, "1", ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn closed_objects() {
    let split = r#"{"allOf":[{"properties":{"o":{"properties":{"a":{}}}}},{"properties":{"o":{"properties":{"b":{}}}}}]}"#;
    table(CLOSED, &[
        (split, r#"{"o":{"a":1,"b":1}}"#, ""),
        (split, r#"{"o":{"c":1}}"#, "unknown key `o.c`; known keys: a, b"),
        (r#"{"type":"object"}"#, r#"{"a":1}"#, "unknown key `a`; remove it: no keys are allowed here"),
        (r#"{"type":"object","additionalProperties":true}"#, r#"{"a":{"b":1}}"#, ""),
        (r#"{"properties":{"any":{}}}"#, r#"{"any":{"b":1}}"#, ""),
    ]);
    table(STRICT, &[
        (split, r#"{"o":{"c":1}}"#, ""),
        (r#"{"allOf":[{"properties":{"a":{}}}],"unevaluatedProperties":false}"#, r#"{"a":1,"b":1}"#, "unknown key `b`; known keys: a"),
    ]);
}

#[test]
#[rustfmt::skip]
fn quoting() {
    let (long, cut) = (format!("\"{}\"", "é".repeat(99)), "é".repeat(40));
    let secret = r##"{"$ref":"#/$defs/s","writeOnly":true,"$defs":{"s":{"pattern":"^k","minLength":9,"items":{"type":"null"}}}}"##;
    table(STRICT, &[
        (r#"{"const":0}"#, &long, &format!("the value must be 0, but is \"{cut}…\"; write 0")),
        (r#"{"const":0}"#, r#""\u001b[2J\n\u009b\"""#, r#"the value must be 0, but is "\u001b[2J\n\u009b\""; write 0"#),
        (secret, r#""hunter2""#, "the value must have at least 9 characters; check that it was copied exactly\nthe value must match the pattern `^k`; write a string that does"),
        (secret, r#"["hunter2"]"#, "`[0]` must be null, but is a string; write null"),
    ]);
}

#[test]
fn paths_and_kinds() {
    let item = json!({"properties": {"a": {}, "b": {"type": "string"}}, "required": ["a"]});
    let problems = check(&json!({"items": item}), &mut json!([{"b": 1, "c": 1}]), CLOSED);
    let found: Vec<_> = problems.into_iter().map(|problem| (problem.kind, problem.path)).collect();
    let path = |key: &str| vec![Step::Index(0), Step::Key(key.into())];
    assert_eq!(
        found,
        [(Kind::UnknownKey, path("c")), (Kind::MissingKey, path("a")), (Kind::Invalid, path("b"))]
    );
}
