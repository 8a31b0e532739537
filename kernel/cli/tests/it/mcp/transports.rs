//! `mcp-client` against its contract, with servers that the tests script.

mod binary;
mod site;
mod stdio;
mod web;

use std::time::Duration;

use harness_mcp_contract::client::{Connection, Endpoint, Event, McpClient, Request};
use harness_sdk::prelude::*;
use harness_testkit::{Bench, Rig};
use tokio::sync::mpsc;

const NEW: &str = "2026-07-28";

fn rig() -> Rig {
    Bench::rig()
        .plugin(&harness_http::PLUGIN, json!({}))
        .plugin(&harness_mcp_client::PLUGIN, json!({}))
}

/// Fails the test, rather than hang it.
async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("it never happened")
}

async fn connect(bench: &Bench, endpoint: Endpoint) -> Result<Connection> {
    soon(bench.cx().service::<McpClient>().connect(endpoint)).await
}

fn call(tool: &str) -> Request {
    Request::new("tools/call", json!({"name": tool, "arguments": {}}))
}

async fn send(bench: &Bench, connection: &Connection, request: Request) -> Result<Value> {
    soon(connection.request.call(bench.cx(), &request)).await
}

/// A handler that gives `answer`, and what it was called with.
fn recorder<O>(bench: &Bench, answer: O) -> (Handler<Value, O>, mpsc::UnboundedReceiver<Value>)
where
    O: harness_sdk::Payload + Clone + Sync,
{
    let (sender, heard) = mpsc::unbounded_channel();
    let handler = bench.cx().handler(move |_, params: Value| {
        let _ = sender.send(params);
        std::future::ready(Ok(answer.clone()))
    });
    (handler, heard)
}

/// The events, as text, up to one that has `last`.
async fn events_until(connection: &mut Connection, last: &str) -> String {
    let mut all = String::new();
    while !all.contains(last) {
        all += &match soon(connection.events.next()).await.expect(&all).unwrap() {
            Event::Logged { line } => format!("{line}\n"),
            other => format!("{other:?}\n"),
        };
    }
    all
}

/// The result of `server/discover`.
fn discovered() -> Value {
    json!({
        "resultType": "complete",
        "supportedVersions": [NEW],
        "capabilities": {"tools": {"listChanged": true}},
        "_meta": {"io.modelcontextprotocol/serverInfo": {"name": "new"}},
    })
}

/// What rmcp's own types would refuse or strip.
fn odd_result() -> Value {
    json!({"tools": [{"name": 7}], "content": [{"type": "hologram", "depth": 3}], "_meta": {"a": 1}})
}
