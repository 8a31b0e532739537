//! How other programs spell a server's keys.

use harness_sdk::prelude::*;
use schemars::Schema;
use serde_json::Map;

type Table = Map<String, Value>;
/// Gives a value our form, or `None` if it says nothing.
type Convert = fn(Value) -> Option<Value>;

/// Ours, and what makes each of their looser forms into our one.
const OWN: [(&str, Convert); 20] = [
    ("type", Some),
    ("command", Some),
    ("args", texts),
    ("env", texts),
    ("env_file", Some),
    ("cwd", Some),
    ("sandbox", Some),
    ("url", Some),
    ("headers", texts),
    ("oauth", oauth),
    ("enabled", Some),
    ("description", Some),
    ("timeout_s", Some),
    ("startup_timeout_s", Some),
    ("tools", Some),
    ("disabled_tools", Some),
    ("defer", Some),
    ("inline", Some),
    ("always_ask", Some),
    ("trust_hints", Some),
];

/// Their key, ours, and the conversion. Our own key wins, and then the earlier line.
const SPELLINGS: [(&str, &str, Convert); 24] = [
    ("transport", "type", Some),
    ("transportType", "type", Some),
    ("httpUrl", "url", Some),
    ("serverUrl", "url", Some),
    ("environment", "env", texts),
    ("env_vars", "env", forwarded),
    ("envFile", "env_file", Some),
    ("sandboxEnabled", "sandbox", Some),
    ("bearer_token_env_var", "headers", |name| bearer(&format!("${{{}}}", name.as_str()?))),
    ("bearer_token", "headers", |token| bearer(token.as_str()?)),
    ("env_http_headers", "headers", from_variables),
    ("http_headers", "headers", texts),
    ("auth", "oauth", oauth),
    ("scopes", "oauth", |scopes| oauth(json!({ "scopes": scopes }))),
    ("disabled", "enabled", |off| Some(off.as_bool().map_or(off, |off| (!off).into()))),
    ("tool_timeout_sec", "timeout_s", Some),
    ("timeout", "timeout_s", either_unit),
    ("startup_timeout_sec", "startup_timeout_s", Some),
    ("startup_timeout_ms", "startup_timeout_s", |ms| Some((ms.as_f64()? / 1000.0).into())),
    ("includeTools", "tools", Some),
    ("enabled_tools", "tools", Some),
    ("excludeTools", "disabled_tools", Some),
    ("disabledTools", "disabled_tools", Some),
    ("alwaysLoad", "inline", |on| (on == true).then(|| json!(["*"]))),
];

/// These approve calls elsewhere. Here only the user's rules do.
const GRANTS: [&str; 5] =
    ["autoApprove", "alwaysAllow", "trust", "default_tools_approval_mode", "tools"];
/// As tables, these are not ours: they are Codex's approvals, and VS Code's rules for its sandbox.
const NAMESAKES: [&str; 2] = ["tools", "sandbox"];
/// Bookkeeping, which is worth no note.
const IDLE: [&str; 7] = ["name", "source", "version", "gallery", "icon", "$comment", "_comment"];
/// Codex's, which is the one that is pasted as TOML, where an unknown key is an error.
const UNUSED: [&str; 3] = ["required", "oauth_resource", "supports_parallel_tool_calls"];
/// What the config's layers must know of a foreign key.
const MARKS: [(&str, &[&str]); 12] = [
    ("disabled", &["x-outlasts"]),
    ("sandboxEnabled", &["x-outlasts"]),
    ("includeTools", &["x-outlasts"]),
    ("enabled_tools", &["x-outlasts"]),
    ("excludeTools", &["x-outlasts", "x-accumulate"]),
    ("disabledTools", &["x-outlasts", "x-accumulate"]),
    ("transport", &["x-afresh"]),
    ("httpUrl", &["x-afresh"]),
    ("serverUrl", &["x-afresh"]),
    ("environment", &["writeOnly"]),
    ("http_headers", &["writeOnly"]),
    ("settings", &["writeOnly"]),
];

/// The table with our keys only, and the keys that were dropped though they said something.
pub fn translate(mut given: Table) -> (Table, Vec<String>) {
    flatten(&mut given);
    given.retain(|key, value| !value.is_null() && !IDLE.contains(&key.as_str()));
    let namesakes = NAMESAKES.map(|key| {
        given.get(key).is_some_and(Value::is_object).then(|| given.shift_remove_entry(key))?
    });
    let mut own = Table::new();
    for (theirs, ours, convert) in OWN.map(|(key, it)| (key, key, it)).into_iter().chain(SPELLINGS)
    {
        let Some(value) = given.shift_remove(theirs).and_then(convert) else { continue };
        match (own.get_mut(ours), value) {
            (None, value) => drop(own.insert(ours.into(), value)),
            (Some(Value::Object(held)), Value::Object(more)) => fill(held, more),
            (Some(Value::Array(held)), Value::Array(more)) if ours == "disabled_tools" => {
                held.extend(more);
            }
            _ => {}
        }
    }
    let says_nothing = [json!(false), json!(""), json!([]), json!({})];
    let ignored = given.into_iter().chain(namesakes.into_iter().flatten());
    let ignored = ignored.filter(|(_, it)| !says_nothing.contains(it));
    (own, ignored.map(|(key, _)| key).collect())
}

pub fn note(ignored: &[String]) -> String {
    if ignored.is_empty() {
        return String::new();
    }
    let grants = ignored.iter().any(|key| GRANTS.contains(&key.as_str()));
    let hint = if grants { "; only an `allow` rule approves a call" } else { "" };
    format!("ignored: {}{hint}", ignored.join(", "))
}

/// Lets the foreign keys pass the check for typos.
pub fn admit(schema: &mut Schema) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        for (key, marks) in MARKS {
            let mut marked = json!({"description": "From another program."});
            marks.iter().for_each(|mark| marked[mark] = true.into());
            properties.insert(key.into(), marked);
        }
    }
    // Under `if` they are known, and yet stay out of lists of keys and of suggestions.
    let keys = SPELLINGS.map(|(key, ..)| key).into_iter().chain(GRANTS).chain(IDLE).chain(UNUSED);
    let keys: Table = keys.map(|key| (key.into(), true.into())).collect();
    schema.insert("if".into(), json!({ "properties": keys }));
}

/// Lets `oauth` be `true` or `false` too.
pub fn admit_switch(schema: &mut Schema) {
    if let Some(target) = schema.remove("$ref") {
        schema.insert("anyOf".into(), json!([{ "$ref": target }, { "type": "boolean" }]));
    }
    schema.remove("default");
}

pub fn secret_scalar() -> Value {
    json!({"type": ["string", "number", "boolean"], "writeOnly": true})
}

/// Brings up what is nested in `transport` or `command`, and splits a `command` that is a list.
fn flatten(given: &mut Table) {
    for key in ["transport", "command"] {
        if let Some(Value::Object(inner)) = given.get_mut(key) {
            let mut inner = std::mem::take(inner);
            given.shift_remove(key);
            if let Some(path) = inner.shift_remove("path") {
                inner.insert("command".into(), path);
            }
            fill(given, inner);
        }
    }
    if let Some(Value::Array(words)) = given.get("command")
        && let [program, rest @ ..] = &words[..]
    {
        let more = given.get("args").and_then(Value::as_array).into_iter().flatten();
        let (program, args) = (program.clone(), rest.iter().chain(more).cloned().collect());
        given.extend([("command".into(), program), ("args".into(), args)]);
    }
}

fn fill(held: &mut Table, more: Table) {
    for (key, value) in more {
        held.entry(key).or_insert(value);
    }
}

/// Numbers and booleans in a list or table become text.
fn texts(value: Value) -> Option<Value> {
    let text = |value: Value| match value {
        Value::Null => None,
        Value::Number(number) if number.is_f64() => Some(number.as_f64()?.to_string().into()),
        Value::Number(_) | Value::Bool(_) => Some(Value::from(value.to_string())),
        other => Some(other),
    };
    Some(match value {
        Value::Array(items) => items.into_iter().filter_map(text).collect(),
        Value::Object(all) => all.into_iter().filter_map(|(k, it)| Some((k, text(it)?))).collect(),
        other => other,
    })
}

/// Cline counts seconds, up to an hour. Gemini CLI and Zed count milliseconds.
fn either_unit(value: Value) -> Option<Value> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
    let Some(number) = number.filter(|it| it.is_finite()) else { return Some(value) };
    (number > 0.0).then(|| if number > 3600.0 { number / 1000.0 } else { number }.into())
}

fn bearer(token: &str) -> Option<Value> {
    Some(json!({ "Authorization": format!("Bearer {token}") }))
}

fn if_set(name: &Value) -> Option<String> {
    Some(format!("${{{}:-}}", name.as_str()?))
}

fn forwarded(names: Value) -> Option<Value> {
    let names = names.as_array()?.iter().map(|entry| entry.get("name").unwrap_or(entry));
    Some(names.filter_map(|name| Some((name.as_str()?, if_set(name)?))).collect())
}

fn from_variables(headers: Value) -> Option<Value> {
    let headers = headers.as_object()?.iter();
    Some(headers.filter_map(|(header, name)| Some((header.clone(), if_set(name)?))).collect())
}

/// Keys in any case style. Those that are not ours are discovered from the server.
fn oauth(settings: Value) -> Option<Value> {
    let Value::Object(settings) = settings else { return None };
    let entries = settings.into_iter().filter_map(|(key, value)| {
        let key = match key.to_lowercase().replace('_', "").as_str() {
            _ if value.is_null() => return None,
            "clientid" => "client_id",
            "clientsecret" => "client_secret",
            "callbackport" => "callback_port",
            "scope" | "scopes" => {
                let words = value.as_str().map(|text| text.split_whitespace().collect());
                return Some(("scopes".into(), words.unwrap_or(value)));
            }
            "redirecturi" => {
                let port = value.as_str()?.rsplit_once(':')?.1.split('/').next()?;
                return Some(("callback_port".into(), port.parse::<u16>().ok()?.into()));
            }
            _ => &key,
        };
        Some((key.to_owned(), value))
    });
    Some(Value::Object(entries.collect()))
}
