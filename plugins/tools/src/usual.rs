//! The ruling on a call that no policy has a word for.

use harness_seams::claim::{Claim, Kind};
use harness_seams::tools::{Decision, Effect, Verdict};

pub fn decision(effect: Effect, always_asks: bool, claims: &[Claim]) -> Decision {
    let ask = |reason: &str| Decision::new(Verdict::Ask).reason(reason);
    if let Some(claim) = claims.iter().find(|claim| claim.beyond || claim.kind == Kind::Unknown) {
        return ask(&format!("it {}", crossing(claim)));
    }
    let is_loose = claims.iter().any(|claim| claim.kind == Kind::Command && !claim.confined);
    let is_confined = !claims.is_empty() && claims.iter().all(|claim| claim.confined);
    match effect {
        _ if always_asks => ask("every call of this tool needs approval"),
        Effect::Delete => ask("it deletes"),
        Effect::Read | Effect::Edit | Effect::Delegate if !is_loose => {
            Decision::new(Verdict::Allow)
        }
        _ if is_confined => Decision::new(Verdict::Allow),
        _ => ask("it runs with your full access, in no sandbox"),
    }
}

pub fn crossing(claim: &Claim) -> String {
    let target = &claim.target;
    match claim.kind {
        Kind::Read => format!("reads {target}, outside the workspace"),
        Kind::Write => format!("changes {target}, outside the workspace"),
        Kind::Command => "runs outside the sandbox".into(),
        Kind::Port => format!("opens the sandbox's port {target}"),
        _ => format!("reaches {target}"),
    }
}
