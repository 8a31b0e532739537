//! `--output-schema`.

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{Project, Ran, assert_has, json_lines};

const SCHEMA: &str = r#"{
  "type": "object",
  "properties": {"n": {"type": "integer", "description": "größe"}},
  "required": ["n"]
}"#;

fn run(schema: impl AsRef<[u8]>, answers: &[&str], flags: &[&str]) -> (Ran, ModelServer) {
    let project = Project::new();
    project.write("schema.json", schema);
    let server = ModelServer::start(answers.iter().map(|answer| Reply::text(answer)));
    (project.run(&server, &[flags, &["--output-schema", "schema.json", "count"]].concat()), server)
}

#[test]
fn tools_work_and_the_answer_is_bare_json() {
    let project = Project::new();
    project.write("schema.json", SCHEMA);
    project.write("a.txt", "three\n");
    let call = Reply::call("read_file", json!({ "path": "a.txt" }));
    let server = ModelServer::start([call, Reply::text("Done:\n```json\n{\"n\": 3}\n```\nBye")]);
    let ran = project.run(&server, &["--output-schema", "schema.json", "count"]).expect(0);
    assert_eq!(ran.stdout, "{\"n\": 3}\n");
    let requests = server.requests();
    assert_has(&requests[0].system(), &[r#""required":["n"]"#]);
    assert_eq!(requests[0].body["response_format"]["type"], "json_schema");
    assert_has(&requests[1].results()[0], &["three"]);
    let header = project.events().into_iter().find(|event| event["type"] == "request/header");
    assert_eq!(header.unwrap()["data"]["output_schema"]["required"], json!(["n"]));
}

#[test]
fn a_lead_in_is_dropped_and_numbers_keep_their_digits() {
    let json = r#"{"n": 123456789012345678901234567890}"#;
    for lead_in in ["", "Here it is.\r\n", "Here it is: "] {
        let (ran, _) = run(SCHEMA, &[&format!("{lead_in}{json}")], &[]);
        assert_eq!(ran.expect(0).stdout.trim_end(), json);
    }
}

#[test]
fn a_repair_names_the_fault() {
    for (answer, fault) in [
        (r#"{"n": "3"}"#, "`n` must be a whole number"),
        (r#"{"n": "x", "n": 3}"#, "comes twice"),
        ("{\"n\": 1}\n{\"n\": 2}", "not one JSON value"),
        ("```\n{\"n\": 1}\n```\nor\n```\n{\"n\": 2}\n```", "not one JSON value"),
    ] {
        let (ran, server) = run(SCHEMA, &[answer, r#"{"n": 3}"#], &[]);
        assert_eq!(ran.expect(0).stdout, "{\"n\": 3}\n");
        assert_has(&server.requests()[1].contents("user")[1], &[fault]);
    }
}

#[test]
fn repairs_are_bounded_and_a_failure_prints_no_answer() {
    let (ran, server) = run(SCHEMA, &["no", "{}", "{}"], &[]);
    assert_eq!(ran.expect(1).says(&["does not fit the output schema", "`n`"]).stdout, "");
    assert_eq!(server.requests().len(), 3);

    let (ran, _) = run(SCHEMA, &["no"], &["--max-steps", "1"]);
    assert_eq!(ran.expect(3).stdout, "");

    let (ran, _) = run(SCHEMA, &["no"], &["--json", "--set", "output-schema.max_repairs=0"]);
    let result = json_lines(&ran.expect(1).stdout).pop().unwrap();
    assert_eq!((&result["status"], &result["answer"]), (&json!("error"), &json!("")));
}

#[test]
fn the_file_may_be_saved_by_any_editor() {
    let marked = format!("\u{feff}{}", SCHEMA.replace('\n', "\r\n"));
    let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let bare_big = SCHEMA.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [marked.into_bytes(), little, bare_big] {
        let (ran, server) = run(bytes, &[r#"{"n": 3}"#], &[]);
        ran.expect(0);
        assert_has(&server.requests()[0].system(), &["größe"]);
    }
}

#[test]
fn references_and_annotations_are_accepted() {
    let schema = r##"{"$id": "https://example.com/s", "x-note": 1, "$ref": "#/$defs/a%20node",
      "$defs": {"a node": {"type": "object", "enumNames": [], "properties": {
        "dependencies": {"type": "string", "format": "date"}, "next": {"$ref": "#"}}}}}"##;
    let (ran, _) = run(schema, &[r#"{"next": {"dependencies": 1}}"#, r#"{"next": {}}"#], &[]);
    assert_eq!(ran.expect(0).stdout, "{\"next\": {}}\n");
}

#[test]
fn a_schema_that_would_go_unchecked_is_refused_with_its_line() {
    for (member, cause) in [
        (r#""type": "object",,"#, "not valid JSON"),
        (r#""title": "b""#, "comes twice"),
        (r#""type": "strnig""#, "wrong form"),
        (r#""required": true"#, "wrong form"),
        (r#""minLength": "3""#, "wrong form"),
        (r#""type": "object", "requierd": []"#, "write `required`"),
        (r#""properties": {"a": "string"}"#, "must be a schema"),
        (r#""items": {"dependentSchemas": {"a": false}}"#, "can't be checked"),
        (r#""unevaluatedProperties": false"#, "`additionalProperties`"),
        (r#""pattern": "(?=a)""#, "pattern can't be checked"),
        (r#""$ref": "other.json""#, "another document"),
        (r##""$ref": "#/$defs/a""##, "leads nowhere"),
        (r##""$ref": "#/x/a", "x": {"a": {"enum": 1}}"##, "wrong form"),
        (r##""$ref": "#/x", "x": {"anyOf": [{"$ref": "#/x"}]}"##, "circle"),
        (r##""items": {"$id": "inner", "$ref": "#"}"##, "inner `$id`"),
        (r#""minimum": 2, "maximum": 1"#, "is above"),
    ] {
        let (ran, server) = run(format!("{{\r\n\"title\": \"a\",\r\n{member}\r\n}}"), &[], &[]);
        ran.expect(2).says(&["schema.json:3", cause]);
        assert!(server.requests().is_empty());
    }
}

#[test]
fn a_file_that_is_no_schema_is_refused() {
    let (huge, deep) = (" ".repeat(2 << 20), "[".repeat(100_000));
    for (text, cause) in [
        ("", "is empty"),
        ("[]", "not a JSON Schema"),
        (r#"{"name": "Ada", "title": "Countess"}"#, "not a JSON Schema"),
        (&huge, "more than 1 MiB"),
        (&deep, "not valid JSON"),
    ] {
        run(text, &[], &[]).0.expect(2).says(&["schema.json", cause]);
    }
    let server = ModelServer::start([]);
    let ran = Project::new().run(&server, &["--output-schema", "missing.json", "count"]);
    ran.expect(2).says(&["missing.json", "can't be read"]);
}
