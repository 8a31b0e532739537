//! `/compact`: a summary now, because the person asks. Nothing forces it, so a failure changes
//! nothing.

use harness_sdk::prelude::*;
use harness_seams::llm::{Header, Llm};
use harness_seams::session::events::RequestHeader;
use harness_seams::session::{Append, Session};

use crate::compact::{Oldest, SUMMARY_EVENT, bounds};
use crate::gauge::Gauge;
use crate::history::{self, Step};
use crate::{Config, summary};

/// A summary of less than this would hardly be shorter.
const MIN_FRESH_TOKENS: u64 = 300;
const MAX_FOCUS_BYTES: usize = 4000;

pub async fn compact(cx: Context, config: Arc<Config>, focus: String) -> Result<String> {
    if focus.len() > MAX_FOCUS_BYTES {
        let cause = format!("the focus has more than {MAX_FOCUS_BYTES} bytes");
        return Err(Error::new(code::INVALID, cause).remedy("say in a line what matters most"));
    }
    let session = cx.service::<Session>();
    let steps = history::read(&session).await?;
    if steps.is_empty() {
        return Ok("There is nothing to compact yet.".into());
    }
    let route = cx.service::<Llm>().route(()).await?;
    let sent = session.latest_of::<RequestHeader>().await?;
    let (system, tools) = sent.map(|(_, it)| (it.system, it.tools.to_string())).unwrap_or_default();
    let gauge = Gauge::read(&cx, &config, &Header::new(route.clone(), system, tools)).await?;
    let before = gauge.history;
    // The last step stays, so that the next prompt can refer to it.
    let oldest = Oldest::of(&steps, steps.len() - 1, &gauge);
    if oldest.fresh() < MIN_FRESH_TOKENS {
        return Ok(format!(
            "There is nothing to compact: of about {before} tokens, nearly all are the last \
             prompt and answer, a summary, or pinned."
        ));
    }
    let going = oldest.steps();
    let message = summary::on_request(&cx, &route, &going, bounds(&gauge), &focus).await;
    let message = message.map_err(|error| match cx.is_cancelled() {
        true => Error::cancelled(),
        false => error.context("the history is unchanged, since the summary failed"),
    })?;
    if message.tokens() >= going.into_iter().map(Step::tokens).sum() {
        return Ok(format!(
            "The summary was no shorter, so the history stays at about {before} tokens."
        ));
    }
    session.append(Append::new(oldest.replace(SUMMARY_EVENT, &message)?).sync(true)).await?;
    let after = session.history(()).await?.tokens;
    Ok(format!("Compacted the history from about {before} to {after} tokens."))
}
