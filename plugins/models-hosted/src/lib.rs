//! The hosted protocols besides chat: OpenAI's, and Cohere's for reranking.

mod classify;
mod media;
mod realtime;
mod retrieval;
mod video;

use harness_sdk::NoConfig;
use harness_sdk::prelude::*;
use harness_seams::http::Http;
use harness_seams::llm::Llm;
use harness_seams::models::{Backend, Backends, Models};

plugin! {
    name: "models-hosted",
    needs: [Http],
    uses: [Llm, Models],
    declarative: true,
    start: start,
}

async fn start(cx: Context, _: Arc<NoConfig>) -> Result<()> {
    let own = cx.clone();
    let backend = Backend::new("hosted")
        .embed(cx.handler(retrieval::embed))
        .rerank(cx.handler(retrieval::rerank))
        .classify(cx.handler(classify::classify))
        .transcribe(cx.handler(media::transcribe))
        .generate(cx.handler(move |cx, commission| media::generate(cx, own.clone(), commission)));
    cx.contribute::<Backends>(&backend)?;
    realtime::contribute(&cx)
}
