//! What each tenant spends in a day, and the limits on that.

use harness_sdk::prelude::*;
use harness_seams::agent::{PreStep, Step};
use harness_seams::llm::LlmSpent;
use harness_seams::records::{Increase, path};
use harness_seams::scope::ScopeExt;
use harness_seams::session::events::Spent;

use crate::Server;
use crate::fault::limit;
use crate::tenant::Settings;

pub const USAGE: &str = "usage";
const DAY_S: i64 = 86_400;
/// Before any work is done for a request that won't be sent.
const EARLY: i32 = -200;

pub fn listen(cx: &Context, server: &Arc<Server>) -> Result<()> {
    let own = server.clone();
    cx.answer::<LlmSpent, _>(0, move |cx, spent| record(own.clone(), cx, spent))?;
    let own = server.clone();
    cx.wrap(EARLY, move |cx, step, next| before_step(own.clone(), cx, step, next)).map(drop)
}

async fn record(
    server: Arc<Server>,
    cx: Context,
    Spent { usage, cost, .. }: Spent,
) -> Result<Option<bool>> {
    let (input, output) = (usage.input_tokens as f64, usage.output_tokens as f64);
    server.metrics.spent(input, output, cost.unwrap_or_default());
    let price = cost.map_or(("unpriced", 1.0), |dollars| ("cost", dollars));
    add(
        &server,
        cx.scope().tenant()?,
        &[("requests", 1.0), ("input", input), ("output", output), price],
    )
    .await
    .map(|()| None)
}

pub async fn add(server: &Server, tenant: &str, amounts: &[(&str, f64)]) -> Result<()> {
    let amounts = amounts.iter().map(|(name, amount)| (String::from(*name), *amount));
    server
        .records()
        .add(Increase::new(today(tenant), std::collections::BTreeMap::from_iter(amounts)))
        .await
}

async fn before_step(
    server: Arc<Server>,
    cx: Context,
    step: Step,
    next: Next<PreStep>,
) -> Result<Step> {
    // A turn's first step was checked when the turn was admitted.
    if let Some(live) = server.turns.of_call(&cx).filter(|_| step.step > 1) {
        dollars_left(&server, &live.owner.tenant, &live.settings).await?;
    }
    next.run(&step).await
}

/// Fails if a limit of today's is reached. `None` if there is none on cost.
pub async fn dollars_left(
    server: &Server,
    tenant: &str,
    settings: &Settings,
) -> Result<Option<f64>> {
    if settings.cost_per_day.is_none() && settings.tokens_per_day.is_none() {
        return Ok(None);
    }
    let sums = server.records().get(today(tenant)).await?.unwrap_or_default();
    let sum = |name: &str| sums[name].as_f64().unwrap_or_default();
    let spent = match (settings.cost_per_day, settings.tokens_per_day) {
        (Some(most), _) if sum("cost") >= most => format!("${most}"),
        (_, Some(most)) if sum("input") + sum("output") >= most as f64 => format!("{most} tokens"),
        (most, _) => return Ok(most.map(|most| most - sum("cost"))),
    };
    let until_midnight = DAY_S - jiff::Timestamp::now().as_second().rem_euclid(DAY_S);
    Err(limit(
        format!("this tenant has spent its {spent} for the day"),
        until_midnight.unsigned_abs(),
    ))
}

fn today(tenant: &str) -> Vec<String> {
    path([USAGE, tenant, &format!("{:.10}", jiff::Timestamp::now().to_string())])
}
