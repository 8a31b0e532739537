//! What a server may reach, and whether it may start.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::fs::{Expect, Fs, Write};
use harness_seams::scope::{DATA, HIDDEN, HOME, ScopeExt, WORKSPACE, WORLD, WRITABLE};
use harness_seams::tools::{Decision, Effect, Guards, PreExecute, ToolUse, Tools, Verdict};

use crate::config::Kind;
use crate::text::is_within;

const SCRATCH: &str = "$SCRATCH";
/// Keeps backup programs out. The signature is the standard's.
const CACHE_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";

/// Callers share servers only if this is equal, so that none gets more than its own commands would.
pub fn key(scope: &Scope) -> Result<String> {
    let place = (scope.labels.get(WORLD), scope.workspace()?);
    let reach = (scope.sandbox()?, scope.readable(), scope.barred(HIDDEN));
    Ok(json!([place, scope.identity, reach]).to_string())
}

/// The caller's scope, in no session, and with only a scratch folder to write.
pub fn scope(caller: &Scope) -> Scope {
    let mut scope = caller.clone();
    scope.labels.retain(|key, _| [WORKSPACE, WORLD, HOME, DATA].contains(&key.as_str()));
    scope.limits.clear();
    let scratch = caller.labels.get(DATA).map(|data| format!("{data}/lsp"));
    let is_granted = |path: &String| caller.writable().iter().any(|it| is_within(path, it));
    scope.grant(WRITABLE, scratch.filter(is_granted))
}

/// A sandbox can only be given a folder that exists.
pub async fn make_scratch(caller: &Context) {
    if let Some(scratch) = scope(&caller.scope()).writable().first() {
        let tag =
            Write::new(format!("{scratch}/CACHEDIR.TAG"), CACHE_TAG.to_owned(), Expect::Absent);
        // It may be there already, and most servers can do without it.
        let _ = caller.service::<Fs>().write(tag).await;
    }
}

/// A variable that needs the scratch folder is left out if there is none.
pub fn environment(own: &Context, kind: &Kind, root: &str) -> BTreeMap<String, String> {
    let mut hasher = DefaultHasher::new();
    (&kind.name, root).hash(&mut hasher);
    let scratch = own.scope().writable().first().map(|it| format!("{it}/{:x}", hasher.finish()));
    let variables = kind.env.iter().filter_map(|(name, value)| match value.contains(SCRATCH) {
        true => Some((name.clone(), value.replace(SCRATCH, scratch.as_ref()?))),
        false => Some((name.clone(), value.clone())),
    });
    variables.collect()
}

/// Succeeds if the policies would let the command run without asking anyone.
pub async fn allow_unasked(cx: &Context, claim: Claim) -> Result<()> {
    // No call of the tool has been judged, so a rule that asks for each has not had its say.
    decide(cx, &as_tool(&claim).claims([]), Decision::new(Verdict::Allow)).await?;
    pass_guards(cx, &as_tool(&claim)).await?;
    let usual = Decision::new(if claim.confined { Verdict::Allow } else { Verdict::Ask });
    let call = as_command("", claim);
    decide(cx, &call, usual.reason("it would run in no sandbox")).await?;
    pass_guards(cx, &call).await
}

/// The same for the tool's own `call`, in which the person may be asked.
pub async fn allow(cx: &Context, call: &ToolUse, claim: Claim) -> Result<()> {
    pass_guards(cx, &as_tool(&claim)).await?;
    cx.service::<Tools>().permit(as_command(&call.id, claim)).await
}

/// Only what would allow this command in `bash` allows a server. A rule for `lsp` does not.
fn as_command(id: &str, claim: Claim) -> ToolUse {
    ToolUse::new(id, "bash", json!({"command": claim.target})).subject("command").claims([claim])
}

/// But such a rule can forbid one.
fn as_tool(claim: &Claim) -> ToolUse {
    let call = ToolUse::new("", crate::tool::NAME, json!({"command": claim.target}));
    call.effect(Effect::Read).subject("command").claims([claim.clone()])
}

async fn decide(cx: &Context, call: &ToolUse, usual: Decision) -> Result<()> {
    let end = move |_, _| std::future::ready(Ok(usual.clone()));
    let decision = cx.waterfall::<PreExecute, _>(call, end).await?;
    match decision.verdict {
        Verdict::Allow => Ok(()),
        _ => Err(Error::new(code::DENIED, decision.reason)),
    }
}

async fn pass_guards(cx: &Context, call: &ToolUse) -> Result<()> {
    for guard in cx.list::<Guards>().await? {
        if let Some(reason) = guard.item.check.call(cx, call).await? {
            return Err(Error::new(code::DENIED, reason));
        }
    }
    Ok(())
}
