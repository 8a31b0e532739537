//! Sends a failed model request again, or to a fallback model.

mod failover;
mod relay;
mod report;
mod retry;

use std::num::NonZeroU32;

use harness_sdk::prelude::*;
use harness_seams::agent::AgentRequest;
use harness_seams::llm::{Llm, LlmStream};
use harness_seams::session::Session;

use crate::failover::Failover;

/// Outside retry, and outside listeners that fit a request to its model.
const FAILOVER_PRIORITY: i32 = -100;
const RETRY_PRIORITY: i32 = 100;

/// How long a failing model is given.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// How often a request is sent to one model at most. 1 turns retry off.
    max_tries: NonZeroU32,
    /// The same, while a fallback is left to try.
    max_tries_with_fallback: NonZeroU32,
    /// Milliseconds before the second try. Each wait is twice the last.
    first_delay_ms: u32,
    /// The longest such wait, in milliseconds.
    max_delay_ms: u32,
    /// No try begins later than this many seconds after the model last wrote, or first failed.
    budget_s: u32,
    /// Seconds that one request may wait in all because the provider asks it to.
    retry_after_budget_s: u32,
    /// Seconds on a fallback before the first model is tried again.
    return_after_s: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            max_tries: const { NonZeroU32::new(6).unwrap() },
            max_tries_with_fallback: const { NonZeroU32::new(2).unwrap() },
            first_delay_ms: 500,
            max_delay_ms: 5000,
            budget_s: 15,
            retry_after_budget_s: 180,
            return_after_s: 300,
        }
    }
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    let failover = Arc::new(Failover::new(&config));
    let steering = failover.clone();
    cx.wrap::<AgentRequest, _>(FAILOVER_PRIORITY, move |cx, header, next| {
        steering.clone().steer(cx, header, next)
    })?;
    cx.wrap::<LlmStream, _>(FAILOVER_PRIORITY, move |cx, request, next| {
        failover.clone().listen(cx, request, next)
    })?;
    cx.wrap::<LlmStream, _>(RETRY_PRIORITY, move |cx, request, next| {
        retry::listen(cx, config.clone(), request, next)
    })?;
    Ok(())
}

plugin! {
    name: "llm-retry",
    config: Config,
    needs: [Llm],
    uses: [Session],
    start: start,
}
