//! What a call would change, for the person who is asked about it. Nothing of it, not even a
//! failure, reaches the model or the log.

use std::time::Duration;

use harness_sdk::prelude::*;
use harness_seams::claim::{Claim, Kind};
use harness_seams::scope::{ASKABLE, SANDBOX, WRITABLE, permitting};
use harness_seams::tools::ToolUse;

use crate::limit;

/// The question waits no longer than this for its diff.
const PATIENCE: Duration = Duration::from_secs(5);

pub type Preview = Option<Handler<ToolUse, String>>;

/// Empty if the tool has none, or can't give it in time.
pub async fn diff(cx: &Context, preview: Preview, call: &ToolUse, most: Duration) -> String {
    let (Some(preview), Ok(cx)) = (preview, cx.narrow(&looking(&cx.scope(), call))) else {
        return String::new();
    };
    let call = call.clone();
    let work = |cx| async move { preview.call(&cx, &call).await };
    limit::within(&cx, PATIENCE.min(most), work).await.flatten().unwrap_or_default()
}

/// Nothing is approved yet, so it may read the paths that the call claims, and do nothing else.
fn looking(scope: &Scope, call: &ToolUse) -> Scope {
    let paths = call.claims.iter().filter(|claim| matches!(claim.kind, Kind::Read | Kind::Write));
    let reads: Vec<Claim> =
        paths.map(|claim| Claim::new(Kind::Read, &claim.target).beyond(claim.beyond)).collect();
    let askable = scope.grants.get(ASKABLE).into_iter().flatten();
    permitting(&reads)
        .grant(ASKABLE, askable.filter(|entry| entry.starts_with(Kind::Read.name())))
        .grant(WRITABLE, [""; 0])
        .grant(SANDBOX, [""; 0])
}
