use harness_sdk::prelude::*;

use super::schema;

#[track_caller]
fn check(original: Value, wanted: Value, note: &str) {
    let mended = schema(&original).unwrap();
    assert_eq!(mended.schema, wanted);
    assert_eq!(mended.notes.is_empty(), note.is_empty(), "{:?}", mended.notes);
    assert!(mended.notes.join("\n").contains(note), "{:?}", mended.notes);
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

#[test]
fn a_fit_schema_loses_only_what_tells_nothing() {
    let title = json!({"type": "string", "pattern": "^(?:a|b)+$", "description": "A title"});
    let mut original = object(json!({"title": title, "n": {"title": "N", "default": null}}));
    original["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    check(original, object(json!({"title": title, "n": {}})), "");
}

#[test]
fn what_is_missing_is_added() {
    check(json!({"type": "object"}), object(json!({})), "without `properties`");
    check(Value::Null, object(json!({})), "no `type`");
    check(
        object(json!({"tags": {"type": ["array", "null"]}, "map": {"type": "object"}})),
        object(json!({
            "tags": {"type": ["array", "null"], "items": {}},
            "map": {"type": "object", "properties": {}, "additionalProperties": true},
        })),
        "`tags` is an array without `items`",
    );
}

#[test]
fn old_drafts_and_slips_are_rewritten() {
    let original = object(json!({
        "n": {"type": "Int", "required": true, "minimum": 0, "exclusiveMinimum": true},
        "word": "string",
        "name": {"type": "any", "pattern": "^\\p{L}+$", "enum": []},
        "pair": {"type": "array", "items": [{"type": "string"}, {"type": "number"}]},
        "never": false,
    }));
    let mut wanted = object(json!({
        "n": {"type": "integer", "minimum": 0},
        "word": {"type": "string"},
        "name": {},
        "pair": {"type": "array", "items": {"anyOf": [{"type": "string"}, {"type": "number"}]}},
    }));
    wanted["required"] = json!(["n"]);
    check(original, wanted, "`name` has a `pattern` that an API may refuse");
}

#[test]
fn a_choice_at_the_top_is_merged() {
    let by = |kind: &str, key: &str| {
        let properties = json!({"by": {"const": kind}, key: {"type": "string"}});
        json!({"type": "object", "properties": properties, "required": ["by", key]})
    };
    let mut wanted = object(json!({
        "by": {"anyOf": [{"const": "id"}, {"const": "url"}]},
        "id": {"type": "string"},
        "url": {"type": "string"},
    }));
    wanted["required"] = json!(["by"]);
    wanted["description"] = "Give by and id; or by and url.".into();
    let choices = json!([by("id", "id"), {"anyOf": [by("url", "url"), {"type": "null"}]}]);
    check(json!({"oneOf": choices}), wanted, "a choice at the top level");
}

#[test]
fn references_are_written_out_and_never_fetched() {
    let node =
        object(json!({"next": {"$ref": "#/$defs/a%20node"}, "far": {"$ref": "https://x.test"}}));
    let original = json!({"allOf": [{"$ref": "#/$defs/a%20node"}], "$defs": {"a node": node}});
    let next = json!({"type": "object", "properties": {}, "additionalProperties": true});
    check(original, object(json!({"next": next, "far": {}})), "never fetched");
}

#[test]
fn references_that_multiply_are_cut_short() {
    let level = |n: usize| {
        let next = json!({"$ref": format!("#/$defs/{}", n + 1)});
        (n.to_string(), object((0..9).map(|key| (format!("k{key}"), next.clone())).collect()))
    };
    let original = json!({"$ref": "#/$defs/0", "$defs": (0..40).map(level).collect::<Value>()});
    assert!(schema(&original).unwrap().schema["properties"]["k8"].is_object());
}

#[test]
fn an_odd_name_is_described_in_words() {
    let mut original = object(json!({"$filter": {"type": "string"}, "top": {}}));
    original["required"] = json!(["$filter"]);
    original["additionalProperties"] = false.into();
    let mut wanted = object(json!({"top": {}}));
    wanted["description"] = r#"Also requires the key "$filter": {"type":"string"}."#.into();
    wanted["additionalProperties"] = true.into();
    check(original, wanted, "described in words");
}

#[test]
fn what_takes_no_object_or_is_too_large_is_left_out() {
    let huge =
        object((0..9000).map(|key| (format!("key{key}"), json!({"type": "string"}))).collect());
    for (original, why) in [
        (json!({"type": "string"}), "the type \"string\""),
        (json!({"anyOf": [{"type": "string"}, {"type": "number"}]}), "no branch"),
        (json!([1]), "not a JSON object"),
        (huge, "the limit is 100000"),
    ] {
        let reason = schema(&original).err().unwrap();
        assert!(reason.contains(why), "{reason}");
    }
}

fn arbitrary(random: &mut fastrand::Rng, depth: u32) -> Value {
    const WORDS: &str = "type properties items prefixItems required anyOf oneOf allOf not enum $ref \
        additionalProperties pattern minimum object array string # #/properties a";
    let word = |random: &mut fastrand::Rng| {
        random.choice(Vec::from_iter(WORDS.split_whitespace())).unwrap().to_owned()
    };
    match random.u32(if depth == 0 {
        9..10
    } else if depth > 4 {
        0..4
    } else {
        0..10
    }) {
        0 => random.bool().into(),
        1..=3 => word(random).into(),
        4 | 5 => (0..random.u32(..4)).map(|_| arbitrary(random, depth + 1)).collect(),
        _ => (0..random.u32(..5)).map(|_| (word(random), arbitrary(random, depth + 1))).collect(),
    }
}

fn assert_legal(schema: &Value) {
    let keywords = schema.as_object().unwrap();
    assert!(["$ref", "oneOf", "allOf"].iter().all(|it| !keywords.contains_key(*it)), "{schema}");
    assert!(!super::has_type(keywords, "array") || schema["items"].is_object(), "{schema}");
    assert!(!super::has_type(keywords, "object") || schema["properties"].is_object(), "{schema}");
    for name in schema["required"].as_array().into_iter().flatten() {
        assert!(schema["properties"][name.as_str().unwrap()].is_object(), "{schema}");
    }
    let properties = schema["properties"].as_object().into_iter().flat_map(|all| all.values());
    let choices = schema["anyOf"].as_array().into_iter().flatten();
    properties.chain(choices).chain(schema.get("items")).for_each(assert_legal);
}

#[test]
fn any_json_is_made_legal_or_left_out() {
    let mut random = fastrand::Rng::with_seed(7);
    let originals = (0..5000).map(|_| arbitrary(&mut random, 0));
    let mended = Vec::from_iter(originals.filter_map(|original| schema(&original).ok()));
    assert!(mended.len() > 4000);
    for super::Mended { schema, .. } in mended {
        assert!(schema["type"] == "object" && schema.get("anyOf").is_none(), "{schema}");
        assert_legal(&schema);
    }
}
