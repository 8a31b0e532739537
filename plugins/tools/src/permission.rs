//! Whether a call may run: policies, then the person, then guards. Every failure denies.

use harness_sdk::prelude::*;
use harness_seams::approval::{Answer, Approval, Question};
use harness_seams::claim::{Claim, Kind};
use harness_seams::scope::ScopeExt;
use harness_seams::session::Session;
use harness_seams::session::events::{ApprovalDecided, ApprovalRequested};
use harness_seams::tools::{Decision, Effect, Guards, PreExecute, ToolUse, Verdict};

/// `Ok` only if every check answered, and none objected.
pub async fn obtain(cx: &Context, call: &ToolUse, required_guards: &[String]) -> Result<()> {
    let scope = cx.scope();
    if let Some(claim) = call.claims.iter().find(|claim| claim.beyond && !scope.is_askable(claim)) {
        return Err(denied(format!("it {}, which nobody may allow here", crossing(claim)), ""));
    }
    // Not the listeners' copy: they could pass a command on as a read.
    let usual = usual_decision(call);
    let decision =
        cx.waterfall::<PreExecute, _>(call, move |_, _| std::future::ready(Ok(usual.clone())));
    let decision = decision.await.map_err(|error| error.context("a policy failed"))?;
    match decision.verdict {
        Verdict::Allow => {}
        Verdict::Ask => ask(cx, call, decision.reason).await?,
        _ => return Err(denied(decision.reason, "a policy forbids it")),
    }
    pass_guards(cx, call, required_guards).await
}

fn crossing(claim: &Claim) -> String {
    let target = &claim.target;
    match claim.kind {
        Kind::Read => format!("reads {target}, outside the workspace"),
        Kind::Write => format!("changes {target}, outside the workspace"),
        Kind::Command => "runs outside the sandbox".into(),
        Kind::Port => format!("opens the sandbox's port {target}"),
        _ => format!("reaches {target}"),
    }
}

fn usual_decision(call: &ToolUse) -> Decision {
    if let Some(claim) = call.claims.iter().find(|claim| claim.beyond) {
        return Decision::new(Verdict::Ask).reason(format!("it {}", crossing(claim)));
    }
    let is_confined = !call.claims.is_empty() && call.claims.iter().all(|claim| claim.confined);
    match call.effect {
        _ if is_confined => Decision::new(Verdict::Allow),
        Effect::Read | Effect::Edit => Decision::new(Verdict::Allow),
        Effect::Delete => Decision::new(Verdict::Ask).reason("it deletes"),
        _ => Decision::new(Verdict::Ask).reason("it runs with your full access, in no sandbox"),
    }
}

async fn ask(cx: &Context, call: &ToolUse, reason: String) -> Result<()> {
    let session = cx.service::<Session>();
    session.log(&ApprovalRequested::new(&call.id, &reason)).await?;
    let approval = cx.service::<Approval>();
    let answer =
        cx.unless_cancelled(approval.ask(Question::new(call.clone(), reason))).await.flatten();
    let answer = answer.unwrap_or_else(|error| {
        Answer::new(false).reason(format!("it needs approval, and none came ({})", error.message))
    });
    session.log(&ApprovalDecided::new(&call.id, answer.approved).reason(&answer.reason)).await?;
    if answer.approved { Ok(()) } else { Err(denied(answer.reason, "the user refused it")) }
}

async fn pass_guards(cx: &Context, call: &ToolUse, required: &[String]) -> Result<()> {
    let guards = cx.list::<Guards>().await?;
    if let Some(absent) =
        required.iter().find(|name| !guards.iter().any(|guard| guard.item.name == **name))
    {
        return Err(Error::new(
            code::DENIED,
            format!("the guard `{absent}` is required, and is not running"),
        ));
    }
    for guard in guards.iter().map(|guard| &guard.item) {
        let failed = |error: Error| error.context(format!("the guard `{}` failed", guard.name));
        if let Some(reason) = guard.check.call(cx, call).await.map_err(failed)? {
            return Err(denied(reason, "a guard forbids it"));
        }
    }
    Ok(())
}

fn denied(reason: String, otherwise: &str) -> Error {
    Error::new(code::DENIED, if reason.is_empty() { otherwise.into() } else { reason })
}
