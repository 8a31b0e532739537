//! Schemas that are malformed, circular or explosive.

use harness_schema::{Options, check, describe};
use serde_json::{Map, Value, json};

use crate::{STRICT, messages};

const LENIENT: Options = Options { coerce: true, closed: true };
const TOO_MUCH: &str = "the value takes too much work to check against its schema; nest the value less deeply, or simplify the schema";

/// A chain of `length` definitions, each made by `link` from a reference to the next.
fn chain(length: usize, link: impl Fn(Value) -> Value) -> Value {
    let next = |n: usize| json!({"$ref": format!("#/$defs/{n}")});
    let mut defs: Map<_, _> = (0..length).map(|n| (n.to_string(), link(next(n + 1)))).collect();
    defs.insert(length.to_string(), json!({"type": "string"}));
    json!({"$ref": "#/$defs/0", "$defs": defs})
}

#[test]
fn reports_ten_problems_at_most() {
    assert_eq!(check(&json!({"items": false}), &mut json!(vec![0; 50]), STRICT).len(), 10);
}

#[test]
fn cycles_say_nothing() {
    let schema = json!({"allOf": [{"$ref": "#"}, {"$ref": "#"}], "type": "string"});
    assert_eq!(messages(&schema, &mut json!("a"), LENIENT), "");
    assert_eq!(
        messages(&schema, &mut json!(1), LENIENT),
        "the value must be a string, but is 1; write a string"
    );
    assert!(!describe(&schema, &[]).accepts("array"));
}

#[test]
fn explosions_end_and_fail() {
    for schema in [
        chain(60, |next| json!({"anyOf": [next, next]})),
        chain(60, |next| json!({"allOf": [next, next]})),
        chain(1000, |next| next),
        chain(1000, |next| json!({"oneOf": [next]})),
    ] {
        assert_eq!(messages(&schema, &mut json!({}), LENIENT), TOO_MUCH);
        assert_ne!(messages(&schema, &mut json!(1), STRICT), "");
        assert!(describe(&schema, &[]).accepts("string"));
    }
}

#[test]
fn recursive_enums_are_not_explosions() {
    let variant =
        |op| json!({"type": "object", "properties": {"of": {"$ref": "#"}, "op": {"const": op}}});
    let schema = json!({"oneOf": [variant("a"), variant("b"), variant("c"), {"type": "integer"}]});
    let nest = |leaf| (0..30).fold(leaf, |inner: Value, _| json!({"of": inner, "op": "c"}));
    let mut value = nest(json!("1"));
    assert_eq!(messages(&schema, &mut value, LENIENT), "");
    assert_eq!(value, nest(json!(1)));
    assert_eq!(check(&schema, &mut nest(json!("x")), LENIENT)[0].path.len(), 30);
}

#[test]
fn malformed_schemas_never_panic() {
    let keywords = "type enum const properties patternProperties additionalProperties required dependentRequired \
        propertyNames minProperties items prefixItems contains maxItems uniqueItems minLength pattern minimum \
        exclusiveMaximum multipleOf format allOf anyOf oneOf not if then nullable $ref default examples";
    let junk = json!([null, false, 0, -1, 1e300, "", "#", "#/%é", "(", [], [null, [], {}], {}, {"a": 1, "(": [2]}]);
    let junk = junk.as_array().unwrap();
    for keyword in keywords.split(' ') {
        for (setting, value) in
            junk.iter().flat_map(|setting| junk.iter().map(move |value| (setting, value)))
        {
            for schema in [
                setting.clone(),
                json!({keyword: setting}),
                json!({"anyOf": [{keyword: setting}, false]}),
            ] {
                check(&schema, &mut value.clone(), LENIENT);
                describe(&schema, &["a"]).items_accept("string");
            }
        }
    }
}
