//! typescript-language-server can't be pulled, and publishes nothing after a clean edit, so each
//! would wait in vain. But it passes questions on to the compiler's own server.

use harness_sdk::prelude::*;

use crate::link::Link;
use crate::problems::{self, Problem};

const COMMAND: &str = "typescript.tsserverRequest";

pub fn is_offered(capabilities: &Value) -> bool {
    let commands = capabilities["executeCommandProvider"]["commands"].as_array();
    commands.is_some_and(|commands| commands.contains(&COMMAND.into()))
}

pub async fn problems(link: &Link, uri: &str) -> Result<Vec<Problem>> {
    let mut diagnostics = Vec::new();
    for question in ["syntacticDiagnosticsSync", "semanticDiagnosticsSync"] {
        let params = json!({"command": COMMAND, "arguments": [question, {"file": uri}]});
        let answer = link.request("workspace/executeCommand", params).await?;
        diagnostics.extend(answer["body"].as_array().into_iter().flatten().map(|item| {
            let line = item["start"]["line"].as_u64().unwrap_or_default().saturating_sub(1);
            let severity = if item["category"] == "error" { 1 } else { 2 };
            json!({"range": {"start": {"line": line}}, "severity": severity, "message": item["text"]})
        }));
    }
    Ok(problems::parse(&diagnostics.into()))
}
