//! Speaks Anthropic Messages.
//!
//! `dialect` and `history` write a request, and `answer` reads the events that come back.

mod answer;
mod dialect;
mod history;

use harness_sdk::prelude::*;
use harness_seams::http::Http;

async fn start(cx: Context, _: Arc<harness_sdk::NoConfig>) -> Result<()> {
    harness_wire::contribute::<dialect::Messages>(&cx)
}

plugin! {
    name: "llm-anthropic",
    needs: [Http],
    declarative: true,
    start: start,
}
