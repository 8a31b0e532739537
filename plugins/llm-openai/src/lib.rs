//! Speaks OpenAI chat completions.
//!
//! `dialect` and `history` write a request, and `answer` reads the `chunk`s that come back.

mod answer;
mod calls;
mod chunk;
mod dialect;
mod history;

use harness_sdk::prelude::*;
use harness_seams::http::Http;

async fn start(cx: Context, _: Arc<harness_sdk::NoConfig>) -> Result<()> {
    harness_wire::contribute::<dialect::Chat>(&cx)
}

plugin! {
    name: "llm-openai",
    needs: [Http],
    declarative: true,
    start: start,
}
