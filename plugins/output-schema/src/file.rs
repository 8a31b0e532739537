//! Reads the schema's file, however an editor saved it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use harness_sdk::prelude::*;

use crate::{json, vet};

const MAX_BYTES: usize = 1 << 20;
const EXAMPLE: &str = r#"write a JSON Schema, such as {"type": "object", "required": ["name"]}"#;

/// A schema of which every constraint will be checked.
pub fn load(path: &Path) -> Result<Value> {
    let fault = |cause: &str, line: Option<usize>, remedy: &str| {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        let place = format!("{}{line}", path.display());
        Error::config(format!("the output schema {cause}")).at(place).remedy(remedy)
    };
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    if let Err(error) = read {
        let remedy = "give `--output-schema` the path of a JSON Schema file";
        return Err(fault(&format!("can't be read: {error}"), None, remedy));
    }
    if bytes.len() > MAX_BYTES {
        let remedy = "keep only what describes the answer, since it goes into every request";
        return Err(fault(&format!("has more than {} MiB", MAX_BYTES >> 20), None, remedy));
    }
    let (text, is_damaged) = decode(&bytes);
    if is_damaged {
        let line = text.lines().position(|line| line.contains('\u{fffd}')).map(|index| index + 1);
        return Err(fault("is not UTF-8 or UTF-16", line, "save it as UTF-8"));
    }
    if text.trim().is_empty() {
        return Err(fault("is empty", Some(1), EXAMPLE));
    }
    let schema = json::parse(&text).map_err(|error| {
        let remedy =
            "mend it there; JSON has straight double quotes, and no comments or last commas";
        fault(&format!("is not valid JSON: {error}"), Some(error.line()), remedy)
    })?;
    if !vet::is_schema(&schema) {
        let remedy = match schema.get("schema").or(schema.get("json_schema")) {
            Some(_) => "keep only the value of `schema`, without the request around it",
            None => EXAMPLE,
        };
        return Err(fault("is JSON, but not a JSON Schema", Some(1), remedy));
    }
    vet::vet(&schema).map_err(|flaw| {
        let line = json::line_of(&text, &flaw.pointer);
        fault(&format!("can't be used: {}", flaw.cause), Some(line), &flaw.remedy)
    })?;
    Ok(schema)
}

/// A BOM decides. Without one, UTF-16 shows in the first character, which in JSON is ASCII.
fn decode(bytes: &[u8]) -> (String, bool) {
    let encoding = match bytes {
        [0, ..] => UTF_16BE,
        [_, 0, ..] => UTF_16LE,
        _ => UTF_8,
    };
    let (text, _, is_damaged) = encoding.decode(bytes);
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\u{1a}', '\0']);
    (text.replace("\r\n", "\n").replace('\r', "\n"), is_damaged)
}
