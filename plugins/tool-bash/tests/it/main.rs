//! What a front end gets while a command runs, with a shell whose output the test writes.

#![allow(clippy::unwrap_used)]

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use harness_sdk::abi::Envelope;
use harness_sdk::codec::{decode, encode};
use harness_sdk::prelude::*;
use harness_sdk::{Definition, NoConfig};
use harness_seams::session::{NewEvent, Session};
use harness_seams::shell::{Event, Exit, Info, Run, Running, Shell, ShellProvider};
use harness_seams::status::Badges;
use harness_testkit::Bench;
use parking_lot::Mutex;

struct Scripted(Mutex<Option<UnboundedReceiver<Event>>>);

#[async_trait]
impl ShellProvider for Scripted {
    async fn info(&self, _: Context, (): ()) -> Result<Info> {
        Ok(Info::new("local", "linux", "x86_64", "bash"))
    }

    async fn run(&self, cx: Context, _: Run) -> Result<Running> {
        Ok(Running::new(cx.stream(self.0.lock().take().unwrap().map(Ok))))
    }
}

/// With the command's events, and what is published.
async fn boot() -> (Bench, UnboundedSender<Event>, UnboundedReceiver<Value>) {
    let ((events, received), (publish, published)) = (unbounded(), unbounded());
    let shell = Arc::new(Scripted(Mutex::new(Some(received))));
    let world = Definition::<NoConfig>::new("world").provides::<Shell>().provides::<Session>();
    let world = world.start(move |cx: Context, _| {
        let publish = publish.clone();
        let session = move |_, method: String, request: Envelope| {
            std::future::ready(match method.as_str() {
                "publish" => encode(
                    &publish.unbounded_send(decode::<NewEvent>(request).unwrap().data).unwrap(),
                ),
                "latest" => encode(&()),
                "append" => encode(&1),
                _ => Err(Error::new(code::UNSUPPORTED, "this session keeps nothing")),
            })
        };
        std::future::ready(
            cx.provide::<Shell>(shell.clone()).and(cx.forward::<Session, _>(session)),
        )
    });
    let rig = Bench::rig().define(world.build()).plugin(&harness_tool_bash::PLUGIN, json!({}));
    (rig.start().await.unwrap(), events, published)
}

fn output(text: impl Into<String>) -> Event {
    Event::Output { bytes: text.into().into_bytes().into() }
}

#[tokio::test]
async fn the_last_lines_are_published_as_plain_text_while_the_command_is_silent() {
    let (bench, events, mut published) = boot().await;
    let command = async {
        (1..=20)
            .for_each(|line| events.unbounded_send(output(format!("\x1b[1m{line}\n"))).unwrap());
        let first = published.next().await.unwrap();
        assert_eq!(first, json!({"id": "call_1", "tail": "13\n14\n15\n16\n17\n18\n19\n20"}));
        events.unbounded_send(output("10%\r99%")).unwrap();
        assert_eq!(published.next().await.unwrap()["tail"], "14\n15\n16\n17\n18\n19\n20\n99%");
        events.unbounded_send(Event::Exit(Exit::new().code(1))).unwrap();
    };
    let (result, ()) = tokio::join!(bench.call_tool("bash", json!({"command": "x"})), command);
    assert_eq!(result.unwrap().details["summary"], "exit 1");
}

#[tokio::test]
async fn a_command_that_ends_at_once_publishes_nothing() {
    let (bench, events, published) = boot().await;
    events.unbounded_send(output("quick\n")).unwrap();
    events.unbounded_send(Event::Exit(Exit::new().code(0))).unwrap();
    let result = bench.call_tool("bash", json!({"command": "x"})).await.unwrap();
    assert_eq!(result.details.get("summary"), None);
    assert_eq!(futures::Stream::size_hint(&published).0, 0);
}

#[tokio::test]
async fn a_badge_counts_the_jobs_of_its_own_session_and_user() {
    let (bench, _events, _published) = boot().await;
    bench.call_tool("bash", json!({"command": "x", "background": true})).await.unwrap();
    let badge = bench.cx().list::<Badges>().await.unwrap().remove(0).item;
    assert_eq!(badge.call(bench.cx(), &()).await.unwrap(), "1 job");
    for other in [Scope::default().label("session", "b"), Scope::default().identity("user", "b")] {
        assert_eq!(badge.call(&bench.cx().narrow(&other).unwrap(), &()).await.unwrap(), "");
    }
}
