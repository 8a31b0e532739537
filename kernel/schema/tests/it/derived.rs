//! The forms that schemars writes.
#![expect(dead_code, reason = "only the types' schemas are read")]

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use harness_schema::Options;
use schemars::{JsonSchema, schema_for};
use serde::Deserialize;
use serde_json::Value;

use crate::{CLOSED, messages, parse, table};

#[derive(Deserialize, JsonSchema)]
struct Config {
    #[serde(default = "two_hundred")]
    max_steps: u32,
    retries: Option<u8>,
    pace: Option<NonZeroU32>,
    mode: Option<Mode>,
    backend: Option<Backend>,
    limit: Option<Limit>,
    source: Option<Source>,
    auth: Option<Auth>,
    #[serde(default)]
    jobs: Vec<Job>,
    #[serde(default)]
    #[schemars(extend("x-accumulate" = true))]
    labels: BTreeMap<String, Vec<String>>,
}

fn two_hundred() -> u32 {
    200
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    /// Ask first.
    Ask,
    /// Go ahead.
    Allow,
    /// Refuse.
    Deny,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Backend {
    Local { path: String },
    Remote { port: u16 },
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Limit {
    Off,
    Bytes(u64),
    Lines(u64),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Source {
    Name(String),
    File { file: String },
    Git { url: String, depth: u32 },
}

#[derive(Deserialize, JsonSchema)]
struct Auth {
    token: Secret,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(extend("writeOnly" = true))]
struct Secret(String);

#[derive(Deserialize, JsonSchema)]
struct Job {
    name: String,
    #[serde(flatten)]
    backend: Backend,
}

pub fn schema() -> Value {
    schema_for!(Config).to_value()
}

#[test]
#[rustfmt::skip]
fn faults_read_as_they_would_in_plain_forms() {
    let schema = schema().to_string();
    let rows = [
        (r#"{"mode":null,"limit":"off","jobs":[{"name":"a","kind":"local","path":"p"}],"labels":{"a":[]}}"#, ""),
        (r#"{"max_steps":"ten"}"#, r#"`max_steps` must be a whole number, but is "ten"; write a whole number, such as 200"#),
        (r#"{"max_steps":4294967296}"#, "`max_steps` must be at most 4294967295, but is 4294967296; write a whole number, such as 200"),
        (r#"{"maxSteps":1}"#, "unknown key `maxSteps`; did you mean `max_steps`?"),
        (r#"{"retries":300}"#, "`retries` must be at most 255, but is 300; write a whole number, such as 255"),
        (r#"{"pace":1.5}"#, "`pace` must be a whole number, but is 1.5; write a whole number, such as 1"),
        (r#"{"mode":"alow"}"#, r#"`mode` must be one of "ask", "allow", "deny", but is "alow"; did you mean "allow"?"#),
        (r#"{"mode":1}"#, r#"`mode` must be one of "ask", "allow", "deny", but is 1; write one of "ask", "allow", "deny""#),
        (r#"{"backend":{"port":1}}"#, r#"`backend.kind` is missing; set `kind` to one of "local", "remote""#),
        (r#"{"backend":{"kind":"remot","port":1}}"#, r#"`backend.kind` must be one of "local", "remote", but is "remot"; did you mean "remote"?"#),
        (r#"{"backend":{"kind":"local","port":1}}"#, "unknown key `backend.port`; known keys: kind, path\n`backend.path` is missing; set `path` to a string"),
        (r#"{"limit":"lines"}"#, r#"`limit` must be "off", or an object with one of the keys `bytes`, `lines`, but is "lines"; write "off", or an object with one of the keys `bytes`, `lines`"#),
        (r#"{"limit":{"line":1}}"#, "unknown key `limit.line`; did you mean `lines`?"),
        (r#"{"limit":{"lines":-1}}"#, "`limit.lines` must be at least 0, but is -1; write a whole number, such as 0"),
        (r#"{"source":1}"#, "`source` must be a string or an object, but is 1; write a string or an object"),
        (r#"{"source":{"url":"u"}}"#, "`source.depth` is missing; set `depth` to a whole number, such as 0"),
        (r#"{"jobs":[{"nmae":"a","kind":"remote","port":1}]}"#, "unknown key `jobs[0].nmae`; did you mean `name`?\n`jobs[0].name` is missing; set `name` to a string"),
        (r#"{"auth":{"token":1234}}"#, "`auth.token` must be a string, but is a whole number; write a string"),
        (r#"{"auth":"hunter2"}"#, "`auth` must be an object, but is a string; write an object"),
    ];
    table(CLOSED, &rows.map(|(value, expected)| (schema.as_str(), value, expected)));
}

#[test]
fn serde_accepts_what_was_repaired() {
    let mut value = parse(
        r#"{"max_steps":null,"retries":2.0,"backend":{"kind":"remote","port":"80.0"},"jobs":null}"#,
    );
    assert_eq!(messages(&schema(), &mut value, Options { coerce: true, closed: true }), "");
    assert_eq!(value.to_string(), r#"{"retries":2,"backend":{"kind":"remote","port":80}}"#);
    serde_json::from_value::<Config>(value).unwrap();
}
