//! `describe` and `nearest`.

use harness_schema::{describe, nearest};
use serde_json::json;

use crate::derived;

#[test]
fn describes_places() {
    let schema = derived::schema();
    let rows: [(&[&str], _, _); 7] = [
        (&[], true, "object"),
        (&["retries"], true, "integer"),
        (&["mode"], true, "string"),
        (&["source"], true, "string object"),
        (&["backend", "port"], true, "integer"),
        (&["labels", "any"], true, "array"),
        (&["backend", "nope"], false, "string integer array object"),
    ];
    for (keys, known, types) in rows {
        let place = describe(&schema, keys);
        let accepted: Vec<_> = ["string", "integer", "array", "object"]
            .into_iter()
            .filter(|t| place.accepts(t))
            .collect();
        assert_eq!((place.is_known(), accepted.join(" ").as_str()), (known, types), "{keys:?}");
    }
    let labels = describe(&schema, &["labels", "any"]);
    assert!(labels.items_accept("string") && !labels.items_accept("integer"));
    assert!(describe(&schema, &["labels"]).is_marked("x-accumulate"));
    assert!(describe(&schema, &["auth", "token"]).is_marked("writeOnly"));
    assert!(!describe(&schema, &["auth"]).is_marked("writeOnly"));
    assert!(!describe(&json!({"additionalProperties": false}), &["a"]).is_known());
}

#[test]
fn finds_slips() {
    for (word, meant) in [
        ("MAX-STEPS", Some("max_steps")),
        ("maxStep", Some("max_steps")),
        ("ptah", Some("path")),
        ("paths", Some("paths")),
        ("ID", Some("id")),
        ("if", None),
        ("colour", None),
        ("", None),
    ] {
        assert_eq!(nearest(word, ["max_steps", "path", "paths", "id"]), meant, "{word}");
    }
}
