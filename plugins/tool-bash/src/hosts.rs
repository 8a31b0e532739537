//! Hosts for a command that runs while no call waits for it.

use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::tools::{Decision, PreExecute, ToolUse, Tools, Verdict};

use crate::watch;

/// `call`, claiming only the host that its command asks for.
pub fn request(call: ToolUse, claim: &Claim) -> Result<ToolUse> {
    Ok(call.claims(vec![watch::host(claim)?]))
}

/// Permits what the policies allow without a question, since between turns nobody expects one.
pub async fn by_rule(cx: &Context, request: ToolUse) -> Result<()> {
    let unruled = async |_, _| Ok(Decision::new(Verdict::Ask));
    let decision = cx.waterfall::<PreExecute, _>(&request, unruled).await?;
    match decision.verdict {
        Verdict::Allow => cx.service::<Tools>().permit(request).await,
        Verdict::Ask => {
            Err(Error::new(code::DENIED, "no rule allows it, and between turns nobody is asked"))
        }
        _ => Err(Error::new(code::DENIED, decision.reason)),
    }
}
