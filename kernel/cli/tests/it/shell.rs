//! The `bash` tool, from the model's call to the processes that it starts.

mod lifetime;
mod output;
mod surroundings;

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::Project;

const UNATTENDED: [&str; 5] = ["--approval", "allow", "--sandbox", "off", "go"];

/// Runs these commands in one turn, and returns what the model was told.
fn bash<const N: usize>(project: &Project, commands: [&str; N]) -> [String; N] {
    project.call_tools(commands.map(|command| ("bash", json!({"command": command}))))
}

/// A model that runs these commands, one a step, and then says "done".
fn model<const N: usize>(commands: [&str; N]) -> ModelServer {
    let calls = commands.map(|command| Reply::call("bash", json!({"command": command})));
    ModelServer::start(calls.into_iter().chain([Reply::text("done")]))
}

fn last_result(server: &ModelServer) -> String {
    server.requests().last().unwrap().results().pop().unwrap()
}

/// The last `tool/result` in the log.
fn logged_result(project: &Project) -> Value {
    let event = project.events().into_iter().rfind(|event| event["type"] == "tool/result");
    event.unwrap()["data"].take()
}
