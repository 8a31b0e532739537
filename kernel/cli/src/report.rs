//! Errors on standard error, and the exit statuses that go with them.

use std::io::Write;

use harness_sdk::command::{print, printable};
use harness_sdk::{Error, code};
use serde_json::{Map, Value, json};

const FAILED: u8 = 1;
const BAD_CONFIG: u8 = 2;
pub const INTERRUPTED: u8 = 130;

/// Shows `error`, also on standard output if there is a `form` for that, and gives the status.
pub fn failure(error: &Error, form: Option<&Map<String, Value>>) -> u8 {
    let _ = writeln!(std::io::stderr(), "error: {}", printable(&error.to_string()));
    if let Some(mut form) = form.cloned() {
        form.insert("error".into(), json!(error));
        let _ = print(&format!("{}\n", Value::from(form)));
    }
    match error.code.as_str() {
        code::CONFIG => BAD_CONFIG,
        code::CANCELLED => INTERRUPTED,
        _ => FAILED,
    }
}
