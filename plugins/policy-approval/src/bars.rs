//! Has the providers enforce path rules while a call runs: inside a search, and whatever link is
//! swapped in after the decision.

use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use harness_seams::claim::Kind;
use harness_seams::scope::{HIDDEN, HIDDEN_GLOBS, PROTECTED, PROTECTED_GLOBS};
use harness_seams::tools::{Effect, Execute, Output, ToolUse};

use crate::judge::{Case, Files, concerns};
use crate::policy::Policy;
use crate::rule::{Family, Rule};

pub async fn run(
    policy: Arc<Policy>,
    cx: Context,
    call: ToolUse,
    next: Next<Execute>,
) -> Result<Output> {
    let (files, mut bars) = (Files::new(&cx), Scope::default());
    let mut rules: Vec<&Rule> = policy.deny.iter().collect();
    // Any read may be a search, which can't stop to ask about each file. So those that nobody
    // approved are left out.
    if call.effect == Effect::Read {
        let case = Case::new(&policy, &cx, &call).await;
        for rule in &policy.ask {
            if case.strongest(std::slice::from_ref(rule)).await.is_none() {
                rules.push(rule);
            }
        }
        case.vouch()?;
    }
    for rule in rules {
        let Some(pattern) = &rule.path else { continue };
        let claims = |kind| {
            call.claims.iter().any(|claim| claim.kind == kind) && concerns(rule, &call, kind, false)
        };
        let (plain, globs) = match rule.family {
            Family::Read => (HIDDEN, HIDDEN_GLOBS),
            Family::Write => (PROTECTED, PROTECTED_GLOBS),
            _ if claims(Kind::Read) => (HIDDEN, HIDDEN_GLOBS),
            _ if claims(Kind::Write) => (PROTECTED, PROTECTED_GLOBS),
            _ => continue,
        };
        let mut starts = files.starts(rule).await;
        let paths = starts.iter().filter_map(|start| pattern.plain(start));
        bars = bars.bar(plain, paths.map(|path| path.to_string_lossy().into_owned()));
        starts.extend(opened(&call).filter(|_| pattern.floats));
        bars = bars.bar(globs, starts.iter().map(|start| pattern.glob(start)));
    }
    files.vouch()?;
    next.run_in(&cx.narrow(&bars)?, &call).await
}

/// The folders outside the boundary that this call was allowed into.
fn opened(call: &ToolUse) -> impl Iterator<Item = PathBuf> {
    let paths = call
        .claims
        .iter()
        .filter(|claim| claim.beyond && matches!(claim.kind, Kind::Read | Kind::Write));
    paths.map(|claim| Path::new(&claim.target).into())
}
