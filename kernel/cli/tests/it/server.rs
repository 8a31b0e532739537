//! `--profile server`: the API, imported APIs, and the console.

mod calls;
mod client;
#[cfg(target_os = "linux")]
mod cluster;
#[cfg(target_os = "linux")]
mod compose;
mod discovery;
mod limits;
#[cfg(target_os = "linux")]
mod real;
mod specs;
mod stopping;
pub mod stored;
mod streams;
mod tenants;
mod turns;

use std::io::{BufRead, BufReader};
use std::path::Path;

use harness_testkit::{ModelServer, Reply, Request};
use serde_json::{Value, json};

use crate::support::{CommandExt, Project, Running};
use client::Client;

const ADMIN: &str = "the-admin-key";

/// A server that is listening. It dereferences to a client with the admin key.
struct Served {
    admin: Client,
    running: Running,
    stdout: BufReader<std::process::ChildStdout>,
}

impl Served {
    fn start(project: &Project, model: &ModelServer) -> Self {
        Self::run(project.harness(model).env("HARNESS_SERVER_API_KEY", ADMIN))
    }

    fn run(command: &mut std::process::Command) -> Self {
        Self::of_profile("server", command)
    }

    fn of_profile(profile: &str, command: &mut std::process::Command) -> Self {
        let mut running = command.args(["--profile", profile, "--listen", "127.0.0.1:0"]).start();
        let (mut stdout, mut line) =
            (BufReader::new(running.child().stdout.take().unwrap()), String::new());
        stdout.read_line(&mut line).unwrap();
        let Some(address) = line.trim().strip_prefix("listening on http://") else {
            panic!("{line}{:?}", running.wait())
        };
        Self { admin: Client::new(address, ADMIN), running, stdout }
    }
}

impl std::ops::Deref for Served {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.admin
    }
}

/// Does as the last prompt says: `call NAME JSON`, `say TEXT`, `hang`, `halfway` or `fail`. It repeats any other, and
/// any result. It remembers what follows `I am`.
fn obey(request: &Request) -> Reply {
    let said = request.contents("user");
    let prompt = said.iter().rfind(|text| !text.starts_with("<memor")).unwrap();
    if is_extraction(request) {
        let facts = prompt
            .lines()
            .filter(|line| line.starts_with("I am"))
            .take(1)
            .map(|line| json!({ "text": line }));
        return Reply::text(&json!({ "memories": Vec::from_iter(facts) }).to_string());
    } else if let Some(result) = request.messages().last().filter(|last| last["role"] == "tool") {
        return Reply::text(result["content"].as_str().unwrap()).usage(100, 10);
    }
    let reply = match Vec::from_iter(prompt.lines().next().unwrap_or_default().splitn(3, ' '))[..] {
        ["call", name, arguments] => Reply::call(name, serde_json::from_str(arguments).unwrap()),
        ["say", ..] => Reply::text(&prompt[4..]),
        ["hang"] => Reply::hang(),
        ["halfway"] => Reply::text_then_hang("First half"),
        ["fail"] => Reply::error(400, "the model is down"),
        _ => Reply::text(&format!("You said: {prompt}")),
    };
    reply.usage(100, 10)
}

fn is_extraction(request: &Request) -> bool {
    request.system().starts_with("You keep an assistant's")
}

/// The model's requests for turns.
fn steps(model: &ModelServer) -> Vec<Request> {
    model.requests().into_iter().filter(|request| !is_extraction(request)).collect()
}

/// With neither hints nor extraction, which would come between a test and its model.
fn plain(config: &str) -> (Project, ModelServer) {
    let project = Project::new().uninspected();
    project.configure(format!(
        "[plugins.memory.config]\nextract = false\n[plugins.server.config]\n{config}"
    ));
    (project, ModelServer::with(obey))
}

/// A shop with one operation that reads, and one that changes data.
fn shop() -> Value {
    let id =
        json!([{ "name": "id", "in": "path", "required": true, "schema": { "type": "string" } }]);
    json!({
        "openapi": "3.0.3",
        "info": { "title": "Shop" },
        "security": [{ "user": [] }],
        "components": { "securitySchemes": { "user": { "type": "http", "scheme": "bearer" } } },
        "paths": { "/orders/{id}": { "parameters": id, "get": { "operationId": "getOrder" }, "delete": { "operationId": "cancelOrder" } } },
    })
}

fn import(project: &Project, spec: &Value, target: &str, flags: &[&str]) {
    let file = project.write(project.root.join("spec.json"), spec.to_string());
    project
        .command()
        .args(["apis", "import"])
        .arg(file)
        .args(["--target", target, "--yes"])
        .args(flags)
        .ran()
        .expect(0);
}

fn each<'a>(items: &'a Value, field: &str) -> Vec<&'a str> {
    items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

/// The files at or below `path` that hold `text`.
fn files_with(path: &Path, text: &str) -> Vec<std::path::PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_with(&entry.unwrap().path(), text)).collect(),
        Err(_) => Vec::from_iter(
            memchr::memmem::find(&std::fs::read(path).unwrap_or_default(), text.as_bytes())
                .map(|_| path.into()),
        ),
    }
}

#[track_caller]
fn assert_stored_nowhere(project: &Project, text: &str) {
    let files = [&project.home, &project.workspace].map(|folder| files_with(folder, text)).concat();
    assert!(files.is_empty(), "`{text}` is in {files:?}");
}
