//! The listeners with no session, around a scripted `llm`. The launcher's tests cover the rest.

#![allow(clippy::unwrap_used)]

use harness_sdk::futures::stream;
use harness_sdk::prelude::*;
use harness_sdk::{Definition, NoConfig};
use harness_seams::llm::{Completion, Event, Header, Llm, LlmProvider, LlmStream};
use harness_seams::llm::{Request, Route, Stop};
use harness_seams::message::{Message, Text};
use harness_testkit::Bench;

/// Every model writes its name, and only `sound` goes on to finish.
struct Scripted;

#[async_trait]
impl LlmProvider for Scripted {
    async fn route(&self, _: Context, (): ()) -> Result<Route> {
        Ok(Route::new("test", "flaky"))
    }

    async fn fallbacks(&self, _: Context, (): ()) -> Result<Vec<Route>> {
        Ok(vec![Route::new("test", "sound")])
    }

    async fn stream(&self, cx: Context, request: Request) -> Result<Stream<Event>> {
        let answer = async |cx: Context, request: Request| {
            let model = request.header.route.model;
            let done = Event::Done(Completion::new(Message::user(""), Stop::End));
            let events = [Event::Text(Text::new(&model))].into_iter();
            Ok(cx.stream(stream::iter(events.chain((model == "sound").then_some(done)).map(Ok))))
        };
        cx.waterfall::<LlmStream, _>(&request, answer).await
    }
}

#[tokio::test]
async fn each_void_try_is_followed_by_one_restart() {
    let start = async |cx: Context, _| cx.provide::<Llm>(Arc::new(Scripted));
    let llm = Definition::<NoConfig>::new("llm").provides::<Llm>().start(start).build();
    let rig = Bench::rig().plugin(&harness_llm_retry::PLUGIN, json!({ "first_delay_ms": 0 }));
    let bench = rig.define(llm).start().await.unwrap();
    let llm = bench.cx().service::<Llm>();
    let header = Header::new(llm.route(()).await.unwrap(), Blob::new(""), Blob::new("[]"));
    for expected in ["flaky restart flaky restart sound by-sound", "sound by-sound"] {
        let events = llm.stream(Request::new(header.clone(), Vec::new())).await.unwrap();
        let words = events.map(|event| match event.unwrap() {
            Event::Text(text) => text.text,
            Event::Done(answer) => format!("by-{}", answer.route.unwrap().model),
            other => json!(other)["type"].as_str().unwrap().into(),
        });
        assert_eq!(words.collect::<Vec<_>>().await.join(" "), expected);
    }
}
