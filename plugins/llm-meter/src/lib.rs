//! Counts tokens and money, and stops a turn at a cost limit.

mod ledger;
mod limit;
mod meter;
mod prices;

use harness_sdk::prelude::*;
use harness_seams::agent::{AgentTurn, PreStep};
use harness_seams::llm::{Llm, LlmStream};
use harness_seams::session::Session;

use crate::limit::Limit;
use crate::meter::Meter;
use crate::prices::Prices;

/// Outside failover, so that it sees each request once, and the model that answered it.
const PRIORITY: i32 = -200;

/// What models cost, and how much a turn may.
#[derive(Deserialize, JsonSchema)]
struct Config {
    /// A turn makes no further request once it has cost this many US dollars.
    #[schemars(range(min = 0))]
    max_cost: Option<f64>,
    /// Prices by `MODEL`, `PROVIDER/MODEL` or `PROVIDER/*`. They go before the built-in ones.
    prices: Option<Prices>,
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    let prices = Arc::new(config.prices.clone().unwrap_or_default());
    let limit = config.max_cost.map(|dollars| Limit {
        dollars,
        is_configured: true,
        prices: prices.clone(),
    });
    if let Some(limit) = &limit {
        let (of_turn, of_step) = (limit.clone(), limit.clone());
        cx.wrap::<AgentTurn, _>(PRIORITY, move |cx, turn, next| {
            of_turn.clone().before_turn(cx, turn, next)
        })?;
        cx.wrap::<PreStep, _>(PRIORITY, move |cx, step, next| {
            of_step.clone().before_step(cx, step, next)
        })?;
    }
    let meter = Arc::new(Meter::new(prices, config.max_cost));
    cx.wrap::<LlmStream, _>(PRIORITY, move |cx, request, next| {
        meter.clone().listen(cx, request, next)
    })?;
    Ok(())
}

plugin! {
    name: "llm-meter",
    config: Config,
    needs: [Llm],
    uses: [Session],
    start: start,
}
