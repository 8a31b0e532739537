//! What a child may use and spend. The kernel refuses whatever here would widen its parent's scope.

use harness_sdk::prelude::*;
use harness_seams::agent::LIMIT;
use harness_seams::child::COST;
use harness_seams::scope::{Sandbox, TOOLS, read_only};
use harness_seams::shell::Shell;
use harness_seams::subagents::{DEPTH, Definition};
use harness_seams::tools::{DISCOVERY, Offered, Tools};

use crate::tool;

/// The one tool that a read-only agent keeps though it can change things, since a sandbox holds it.
const SHELL: &str = "bash";

/// The change of scope for a child of `cx`.
pub async fn of(cx: &Context, agent: &Definition, max_depth: u8) -> Result<Scope> {
    let scope = cx.scope();
    let levels =
        scope.limits.get(DEPTH).map_or(max_depth.into(), |left| left.min(max_depth.into()));
    if levels < 1.0 {
        return Err(Error::new(LIMIT, format!("subagents nest no more than {max_depth} deep"))
            .remedy(format!("do this task without one, or raise `{}.max_depth`", cx.row())));
    }
    let mut change = if agent.read_only { read_only(&scope, true) } else { Scope::default() };
    let has_sandbox = agent.read_only && holds_commands(&cx.narrow(&change)?).await;
    // From the snapshot, and not the grant: a filter may hide a tool from this session alone.
    let mut tools = cx.service::<Tools>().snapshot(()).await?.tools;
    let is_idle =
        |key: &&String| !tools.iter().any(|tool| tool.is_among(std::slice::from_ref(key)));
    for key in agent.without.iter().filter(is_idle).filter(|_| !scope.grants.contains_key(TOOLS)) {
        tracing::warn!("the agent `{}` is to do without `{key}`, which is no tool", agent.name);
    }
    tools.retain(|tool| {
        let is_harmless = !tool.effect.changes() || has_sandbox && tool.name == SHELL;
        agent.tools.as_ref().is_none_or(|allowed| tool.is_among(allowed))
            && !tool.is_among(&agent.without)
            && (!agent.read_only || is_harmless)
            && (tool.name != tool::NAME || levels >= 2.0)
            && !DISCOVERY.contains(&tool.name.as_str())
    });
    let granted = |tool: Offered| match scope.grants.get(TOOLS) {
        Some(held) if !held.contains(&tool.name) => tool.full_name,
        _ => tool.name,
    };
    change = change.grant(TOOLS, tools.into_iter().map(granted)).limit(DEPTH, levels - 1.0);
    let cost = agent.max_cost.into_iter().chain(scope.limits.get(COST).copied()).reduce(f64::min);
    Ok(cost.into_iter().fold(change, |change, cost| change.limit(COST, cost)))
}

async fn holds_commands(cx: &Context) -> bool {
    cx.service::<Shell>()
        .info(())
        .await
        .is_ok_and(|shell| shell.enforces.contains(&Sandbox::ReadOnly))
}
