//! Allows, asks for or denies each call, by rules.

mod bars;
mod commands;
mod judge;
mod memory;
mod policy;
mod report;
mod rule;
mod saved;

use harness_sdk::command::Command;
use harness_sdk::prelude::*;
use harness_seams::fs::Fs;
use harness_seams::rules::{OnlyReads, Rules};
use harness_seams::scope::Workspace;
use harness_seams::session::Session;
use harness_seams::shell::Shell;
use harness_seams::tools::{
    AlwaysAsked, Decision, Execute, Explainer, Explainers, Filter, Filters, Guard, Guards, Offered,
    POLICY_GUARD, PreExecute, ToolUse, Verdict,
};

use policy::Policy;

/// Outside the other listeners, so that it settles whatever any of them wants asked.
const OUTER: i32 = -1000;
/// Inside them, so that they see what the rules say and can be stricter.
const INNER: i32 = i32::MAX;
/// Label: carries the ruling from the outer listener to the inner one, whose copy of the call
/// another listener may have changed.
const RULING: &str = "policy-approval/ruling";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// What happens to a call that needs approval.
    mode: Mode,
    /// Rules for calls that run unasked, such as `bash(cargo test *)`.
    allow: Vec<String>,
    /// Rules for calls that need approval, whatever allows them.
    #[schemars(extend("x-accumulate" = true))]
    ask: Vec<String>,
    /// Rules for calls that never run, such as `read_file(**/*.pem)`.
    #[schemars(extend("x-accumulate" = true))]
    deny: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    /// Ask the person, and deny if nobody can answer.
    #[default]
    Ask,
    /// Run it.
    Allow,
    /// Refuse it.
    Deny,
}

async fn outer(
    policy: Arc<Policy>,
    cx: Context,
    call: ToolUse,
    next: Next<PreExecute>,
) -> Result<Decision> {
    let ruling = policy.rule_on(&cx, &call).await;
    if ruling.decision.verdict == Verdict::Deny {
        return Ok(ruling.decision);
    }
    let label = Scope::default().label(RULING, serde_json::to_string(&ruling.decision)?);
    let others = next.run_in(&cx.narrow(&label)?, &call).await?;
    Ok(policy.settle(ruling, others))
}

async fn inner(cx: Context, call: ToolUse, next: Next<PreExecute>) -> Result<Decision> {
    let usual = next.run(&call).await?;
    match cx.scope().labels.get(RULING) {
        Some(ruling) if usual.verdict != Verdict::Deny => Ok(serde_json::from_str(ruling)?),
        _ => Ok(usual),
    }
}

/// A handler that is given the policy.
macro_rules! handler {
    ($cx:ident, $policy:ident, |$call_cx:pat_param, $input:ident: $type:ty| $body:expr) => {{
        let $policy = $policy.clone();
        $cx.handler(move |$call_cx, $input: $type| {
            let $policy = $policy.clone();
            async move { Ok($body) }
        })
    }};
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    let policy = Arc::new(Policy::new(&config)?);
    let own = policy.clone();
    cx.wrap(OUTER, move |cx, call, next| outer(own.clone(), cx, call, next))?;
    cx.wrap(INNER, inner)?;
    let own = policy.clone();
    cx.answer::<OnlyReads, _>(0, move |cx, call| {
        let policy = own.clone();
        async move { Ok(Some(policy.only_reads(&cx, call).await)) }
    })?;
    if policy.restricts_paths() {
        let own = policy.clone();
        cx.wrap(OUTER, move |cx, call, next: Next<Execute>| {
            bars::run(own.clone(), cx, call, next)
        })?;
    }
    let check = handler!(cx, policy, |cx, call: ToolUse| policy.objection(&cx, &call).await);
    cx.contribute::<Guards>(&Guard::new(POLICY_GUARD, check))?;
    if policy.deny.iter().any(rule::Rule::is_bare) {
        let hide = handler!(cx, policy, |_, tool: Offered| policy.hides(&tool));
        cx.contribute::<Filters>(&Filter::new("deny rules", hide))?;
    }
    if policy.ask.iter().any(rule::Rule::is_bare) {
        let asked = handler!(cx, policy, |_, tools: Vec<Offered>| policy.always_asked(tools));
        cx.contribute::<AlwaysAsked>(&asked)?;
    }
    let explain =
        handler!(cx, policy, |cx, tool: Offered| report::explain(&policy, &cx, tool).await);
    cx.contribute::<Explainers>(&Explainer::new(explain))?;
    Command::new("rules list", commands::list).add(&cx, &policy)?;
    Command::new("rules remove", commands::remove).add(&cx, &policy)?;
    Command::new("rules check", commands::check).add(&cx, &policy)?;
    cx.diagnose(move |cx| report::diagnose(policy.clone(), cx))?;
    cx.provide::<Rules>(Arc::new(memory::Memory::default()))
}

plugin! {
    name: "policy-approval",
    config: Config,
    provides: [Rules],
    uses: [Fs, Session, Shell, Workspace],
    declarative: true,
    start: start,
}
