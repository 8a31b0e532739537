//! Refuses the calls that could change something, and takes the means to do so from all others.

use harness_sdk::prelude::*;
use harness_seams::claim::{Claim, Kind};
use harness_seams::rules::OnlyReads;
use harness_seams::scope::{self, Sandbox, ScopeExt};
use harness_seams::tools::{
    Claiming, Decision, Execute, Explainer, Explainers, Explanation, Offered, Output, PreExecute,
    ToolUse, Verdict,
};

use crate::mode::{INHERITED, Plan};
use crate::present;

/// Outside the policies, so that no rule or mode is consulted, and nobody is asked in vain.
const OUTER: i32 = -3000;
/// After the listeners that take time, such as hooks, and before those that act for the tool.
const INNER: i32 = 500;

pub fn listen(cx: &Context, plan: &Arc<Plan>) -> Result<()> {
    let own = plan.clone();
    cx.wrap(OUTER, move |cx, call, next| claim(own.clone(), cx, call, next))?;
    let own = plan.clone();
    cx.wrap(OUTER, move |cx, call, next| decide(own.clone(), cx, call, next))?;
    let own = plan.clone();
    cx.wrap(INNER, move |cx, call, next| execute(own.clone(), cx, call, next))?;
    let own = plan.clone();
    let explain = cx.handler(move |cx, tool| explain(own.clone(), cx, tool));
    cx.contribute::<Explainers>(&Explainer::new(explain)).map(drop)
}

async fn explain(plan: Arc<Plan>, cx: Context, tool: Offered) -> Result<Explanation> {
    Ok(if !tool.effect.changes() || !plan.is_on(&cx).await? {
        Explanation::new()
    } else if plan.config.shells.contains(&tool.name) {
        Explanation::new().before(["plan mode is on, so its commands can only read".into()])
    } else {
        Explanation::new().usual(Decision::new(Verdict::Deny).reason("plan mode is on"))
    })
}

/// So that a command's claim says whether the read-only sandbox would hold it.
async fn claim(
    plan: Arc<Plan>,
    cx: Context,
    call: ToolUse,
    next: Next<Claiming>,
) -> Result<Vec<Claim>> {
    if plan.config.shells.contains(&call.name) && plan.is_on(&cx).await? {
        return next.run_in(&cx.narrow(&read_only(&cx.scope(), true))?, &call).await;
    }
    next.run(&call).await
}

async fn decide(
    plan: Arc<Plan>,
    cx: Context,
    call: ToolUse,
    next: Next<PreExecute>,
) -> Result<Decision> {
    if !only_looks(&call)
        && plan.is_on(&cx).await?
        && let Some(reason) = objection(&plan, &cx, &call).await?
    {
        return Ok(Decision::new(Verdict::Deny).reason(reason));
    }
    next.run(&call).await
}

async fn execute(
    plan: Arc<Plan>,
    cx: Context,
    call: ToolUse,
    next: Next<Execute>,
) -> Result<Output> {
    if call.name == present::NAME {
        return next.run(&call).await;
    }
    // Again, since the mode may have begun while the call waited for approval.
    if plan.is_on(&cx).await? {
        if let Some(reason) = objection(&plan, &cx, &call).await? {
            return Err(Error::new(code::DENIED, format!("Nothing ran: {reason}")));
        }
    } else if !was_judged_as_confined(&cx, &call) {
        return next.run(&call).await;
    }
    // One that is not confined got here by being known to only read, and there is no sandbox for it.
    let has_sandbox = commands(&call).all(|claim| claim.confined);
    next.run_in(&cx.narrow(&read_only(&cx.scope(), has_sandbox))?, &call).await
}

/// The mode ended after this call was allowed, on the strength of a sandbox that is now off.
fn was_judged_as_confined(cx: &Context, call: &ToolUse) -> bool {
    commands(call).any(|claim| claim.confined) && cx.scope().sandbox().ok() == Some(Sandbox::Off)
}

async fn objection(plan: &Plan, cx: &Context, call: &ToolUse) -> Result<Option<String>> {
    let name = &call.name;
    let claims = |wanted: &[Kind]| call.claims.iter().any(|claim| wanted.contains(&claim.kind));
    let is_plain = |claim: &Claim| claim.kind == Kind::Command || is_look(claim);
    let cause = if only_looks(call) {
        return Ok(None);
    } else if claims(&[Kind::Write]) {
        format!("`{name}` would change a file")
    } else if !plan.config.shells.contains(name) || commands(call).next().is_none() {
        format!("`{name}` may change things")
    } else if commands(call).any(|claim| claim.beyond) || !call.claims.iter().all(is_plain) {
        "commands stay in a read-only sandbox, with no network or open port".into()
    } else if commands(call).all(|claim| claim.confined)
        || cx.serial::<OnlyReads>(call).await? == Some(true)
    {
        return Ok(None);
    } else {
        "there is no sandbox here, so only commands that are known to just read the workspace may \
         run, such as `ls`, `cat`, `grep` or `git log`"
            .into()
    };
    Ok(Some(format!("plan mode is on, and {cause}. Put what is to change in your plan.")))
}

fn only_looks(call: &ToolUse) -> bool {
    !call.effect.changes() && call.claims.iter().all(is_look)
}

fn is_look(claim: &Claim) -> bool {
    matches!(claim.kind, Kind::Read | Kind::Url)
}

fn commands(call: &ToolUse) -> impl Iterator<Item = &Claim> {
    call.claims.iter().filter(|claim| claim.kind == Kind::Command)
}

fn read_only(scope: &Scope, has_sandbox: bool) -> Scope {
    scope::read_only(scope, has_sandbox).bar(INHERITED, ["on"])
}
