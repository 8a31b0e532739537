//! What a run of the binary can't show: several users and sessions at once, and unlogged events.

#![allow(clippy::unwrap_used)]

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use harness_mcp_contract::client::{
    Connection, Endpoint, Event, McpClient, McpClientProvider, Request,
};
use harness_mcp_contract::server::Server;
use harness_mcp_contract::{Attached, Inquiry, Mcp, State};
use harness_sdk::abi::Envelope;
use harness_sdk::codec::{decode, encode};
use harness_sdk::prelude::*;
use harness_sdk::{Definition, NoConfig};
use harness_seams::scope::{SESSION, USER, WORKSPACE};
use harness_seams::session::{NewEvent, Session};
use harness_seams::status::Badges;
use harness_seams::tools::{Found, Output, Sources, ToolUse, Toolset};
use harness_testkit::Bench;

/// Each server has one tool, which is named after its command and works for ever. The server
/// `endless` lists new tools for ever, and `broken` does not start.
struct Client(UnboundedSender<String>);

/// Tells of the connection's end.
struct Line(UnboundedSender<String>, String);

impl Drop for Line {
    fn drop(&mut self) {
        let _ = self.0.unbounded_send(format!("end {}", self.1));
    }
}

#[async_trait]
impl McpClientProvider for Client {
    async fn connect(&self, cx: Context, endpoint: Endpoint) -> Result<Connection> {
        let Endpoint::Stdio(program) = endpoint else { panic!("{endpoint:?}") };
        let command = program.command;
        if command == "broken" {
            return Err(Error::failed("no"));
        }
        self.0.unbounded_send(format!("start {command}")).unwrap();
        let line = Line(self.0.clone(), command.clone());
        let events = futures::stream::once(async move {
            let _line = line;
            std::future::pending::<Result<Event>>().await
        });
        let request = cx.handler(move |cx, request| answer(cx, command.clone(), request));
        Ok(Connection::new("2025-06-18", request, cx.stream(events)))
    }
}

async fn answer(cx: Context, command: String, request: Request) -> Result<Value> {
    let progress = json!({"progress": 1, "total": 4, "message": "so\x1b far"});
    for progress in std::iter::repeat(progress).take_while(|_| request.method == "tools/call") {
        request.progress.as_ref().unwrap().call(&cx, &progress).await?;
        cx.sleep(std::time::Duration::from_millis(5)).await;
    }
    let cursor = request.params["cursor"].as_str().unwrap_or_default();
    let next = (command == "endless").then(|| (cursor.parse().unwrap_or(0) + 1).to_string());
    Ok(json!({"tools": [{"name": command + cursor}], "nextCursor": next}))
}

/// With the starts and ends of connections, and what is published.
async fn boot(servers: Value) -> (Bench, UnboundedReceiver<String>, UnboundedReceiver<Value>) {
    let ((lives, lived), (publish, published)) = (unbounded(), unbounded());
    let start = move |cx: Context, _| {
        let (lives, publish) = (lives.clone(), publish.clone());
        async move {
            cx.provide::<McpClient>(Arc::new(Client(lives)))?;
            cx.forward::<Session, _>(move |_, _, event: Envelope| {
                let _ = publish.unbounded_send(decode::<NewEvent>(event).unwrap().data);
                std::future::ready(encode(&()))
            })
        }
    };
    let world = Definition::<NoConfig>::new("world").provides::<McpClient>().provides::<Session>();
    let config = json!({"servers": servers, "wait_s": 60});
    let rig = Bench::rig().define(world.start(start).build()).plugin(&harness_mcp::PLUGIN, config);
    (rig.start().await.unwrap(), lived, published)
}

async fn sets(cx: &Context) -> Vec<Toolset> {
    cx.list::<Sources>().await.unwrap().remove(0).item.call(cx, &()).await.unwrap()
}

async fn tools(cx: &Context) -> Vec<String> {
    let found = sets(cx).await.into_iter().flat_map(|set| set.tools.parse::<Vec<Found>>().unwrap());
    found.map(|tool| tool.name).collect()
}

fn so_far<T>(receiver: &mut UnboundedReceiver<T>) -> Vec<T> {
    std::iter::from_fn(|| futures::FutureExt::now_or_never(receiver.next())?).collect()
}

#[tokio::test]
async fn sessions_share_a_server_and_users_and_workspaces_do_not() {
    let (bench, mut lived, _) = boot(json!({"s": {"command": "a"}})).await;
    let within = |scope: Scope| bench.cx().narrow(&scope).unwrap();
    let first = sets(bench.cx()).await.remove(0).tools;
    let second = sets(&within(Scope::default().label(SESSION, "other"))).await.remove(0).tools;
    assert_eq!(first.id(), second.id());
    assert_eq!(so_far(&mut lived), ["start a"]);

    sets(&within(Scope::default().identity(USER, "ada"))).await;
    sets(&within(Scope::default().label(WORKSPACE, "/elsewhere"))).await;
    assert_eq!(so_far(&mut lived), ["start a", "start a"]);
    bench.stop().await;
    assert_eq!(so_far(&mut lived), ["end a"; 3]);
}

#[tokio::test]
async fn attached_servers_are_one_sessions_own_until_it_lets_go() {
    let (bench, mut lived, _) = boot(json!({"s": {"command": "configured"}})).await;
    let (cx, other) = (bench.cx(), bench.cx().narrow(&Scope::default().label(SESSION, "2")));
    let attach = async |servers: &[(&str, &str)]| {
        let mut attached = Attached::new();
        for (name, command) in servers {
            attached.servers.insert((*name).into(), Server::program(*command, Vec::new(), []));
        }
        cx.service::<Mcp>().attach(attached).await.unwrap();
    };
    attach(&[("s", "${own}"), ("t", "more")]).await;
    assert_eq!(tools(cx).await, ["${own}", "more"]);
    assert_eq!(tools(&other.unwrap()).await, ["configured"]);
    assert_eq!(so_far(&mut lived).len(), 3);

    attach(&[("t", "more")]).await;
    assert_eq!(lived.next().await.unwrap(), "end ${own}");
    assert_eq!(tools(cx).await, ["configured", "more"]);
    attach(&[]).await;
    assert_eq!(lived.next().await.unwrap(), "end more");
    assert_eq!(tools(cx).await, ["configured"]);
}

#[tokio::test]
async fn progress_is_shown_and_does_not_last_for_ever() {
    let (bench, _lived, mut published) =
        boot(json!({"s": {"command": "work", "timeout_s": 0.1}})).await;
    let run = sets(bench.cx()).await.remove(0).run;
    let ran: Result<Output> = run.call(bench.cx(), &ToolUse::new("7", "work", json!({}))).await;
    assert!(ran.unwrap_err().is(code::TIMEOUT));
    assert_eq!(published.next().await.unwrap(), json!({"id": "7", "tail": "25% so far"}));
}

#[tokio::test]
async fn standings_say_what_is_down_cut_or_misnamed() {
    let servers = json!({
        "a": {"command": "endless"},
        "b": {"command": "broken"},
        "c": {"command": "fine", "always_ask": ["fine", "fien"]},
    });
    let (bench, _lived, _) = boot(servers).await;
    let cx = bench.cx();
    let all = cx.service::<Mcp>().servers(Inquiry::new().wait_ms(60_000_u64)).await.unwrap();
    let states = Vec::from_iter(all.iter().map(|it| (it.state, it.tools)));
    assert_eq!(states, [(State::Ready, 1000), (State::Failed, 0), (State::Ready, 1)]);
    assert!(all[0].note.contains("never ends"), "{all:?}");
    assert_eq!(all[2].note, "it has no tool `fien`, which `always_ask` names");
    let badge = cx.list::<Badges>().await.unwrap().remove(0).item;
    assert_eq!(badge.call(cx, &()).await.unwrap(), "1 MCP server down");
}
