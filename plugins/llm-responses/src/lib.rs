//! Speaks OpenAI Responses.
//!
//! `dialect` and `history` write a request, `answer` reads the events that come back, and
//! `output` turns their items into parts.

mod answer;
mod dialect;
mod history;
mod output;

use harness_sdk::prelude::*;
use harness_seams::http::Http;

async fn start(cx: Context, _: Arc<harness_sdk::NoConfig>) -> Result<()> {
    harness_wire::contribute::<dialect::Responses>(&cx)
}

plugin! {
    name: "llm-responses",
    needs: [Http],
    declarative: true,
    start: start,
}
