//! Reads where a session stands.

use std::collections::VecDeque;
use std::time::Instant;

use harness_sdk::prelude::*;
use harness_seams::llm::Llm;
use harness_seams::message::estimate_tokens;
use harness_seams::scope::{Sandbox, ScopeExt};
use harness_seams::session::events::{
    AssistantMessage, RequestHeader, Todos, TurnStart, UsageRecorded,
};
use harness_seams::session::{Event, EventData, Read, Session};
use harness_seams::shell::Shell;
use harness_seams::status::Badges;

use crate::mail::Cause;
use crate::status::Status;

const MAX_TURNS_SHOWN: usize = 10;

/// What can't be found out is left out.
pub async fn status(cx: Context) -> Status {
    let (asked, session) = (Instant::now(), cx.service::<Session>());
    let mut badges = Vec::new();
    for badge in cx.list::<Badges>().await.unwrap_or_default() {
        badges.extend(badge.item.call(&cx, &()).await.ok().filter(|text| !text.is_empty()));
    }
    let recorded = session.latest_of::<UsageRecorded>().await.ok().flatten();
    Status {
        asked: Some(asked),
        badges,
        cost: recorded.map_or(Some(0.0), |(_, recorded)| recorded.session.cost),
        todos: session.standing_of::<Todos>().await.ok().flatten().unwrap_or_default().1.items,
        tokens: tokens(&session).await.unwrap_or(0),
        route: cx.service::<Llm>().route(()).await.ok(),
        sandbox: sandbox(&cx).await,
    }
}

/// The provider's last count, unless the history has been revised since.
async fn tokens(session: &Session) -> Result<u64> {
    let history = session.history(()).await?;
    let answered = session.latest_of::<AssistantMessage>().await?;
    let counted = answered.filter(|(seq, _)| *seq > history.revision).and_then(|(_, it)| it.usage);
    if let Some(usage) = counted.filter(|usage| usage.input_tokens > 0) {
        return Ok(usage.input_tokens.saturating_add(usage.output_tokens));
    }
    let header = session.latest_of::<RequestHeader>().await?;
    let fixed =
        header.map(|(_, it)| estimate_tokens(&it.system) + estimate_tokens(&it.tools.to_string()));
    Ok(history.tokens + fixed.unwrap_or(0))
}

/// The mode that is really enforced. With no shell, the file tools enforce it.
async fn sandbox(cx: &Context) -> Option<Sandbox> {
    let mode = cx.scope().sandbox().ok()?;
    match cx.service::<Shell>().info(()).await {
        Ok(info) if !info.enforces.contains(&mode) => Some(Sandbox::Off),
        _ => Some(mode),
    }
}

/// The events of the last turns that stand, and how many turns came before those.
pub async fn newest_turns(cx: &Context, cause: Cause) -> Result<(Vec<Event>, usize)> {
    let limit = if cause == Cause::Revised { 1 } else { MAX_TURNS_SHOWN };
    let mut batches = cx.service::<Session>().read(Read::new().standing(true)).await?;
    let (mut turns, mut earlier) = (VecDeque::from([Vec::new()]), 0_usize);
    while let Some(lines) = batches.try_next().await? {
        for event in lines.iter().filter_map(|line| line.parse::<Event>().ok()) {
            if event.kind == TurnStart::TYPE {
                turns.push_back(Vec::new());
            }
            if turns.len() > limit {
                turns.pop_front();
                earlier += 1;
            }
            if let Some(turn) = turns.back_mut() {
                turn.push(event);
            }
        }
    }
    // The first to go was what precedes the first turn.
    Ok((turns.into_iter().flatten().collect(), earlier.saturating_sub(1)))
}
