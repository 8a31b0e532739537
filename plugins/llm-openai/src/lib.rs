//! Speaks OpenAI chat completions.
//!
//! Going out, `body` joins the pieces that `wire` converts and `cache` keeps. Coming back,
//! `reader` passes bytes through `sse` and `chunk` into an `answer`, and `failure` sorts errors.

mod adapter;
mod answer;
mod body;
mod cache;
mod calls;
mod chunk;
mod failure;
mod fragments;
mod options;
mod peer;
mod reader;
mod sse;
mod wait;
mod wire;

use harness_sdk::prelude::*;
use harness_seams::http::Http;
use harness_seams::llm::{Adapter, Adapters};

async fn start(cx: Context, _: Arc<harness_sdk::NoConfig>) -> Result<()> {
    let cache = Arc::new(cache::Cache::default());
    let stream = cx.handler(move |cx, dispatch| adapter::send(cx, cache.clone(), dispatch));
    cx.contribute::<Adapters>(&Adapter::new("openai-chat", stream)).map(drop)
}

plugin! {
    name: "llm-openai",
    needs: [Http],
    start: start,
}
