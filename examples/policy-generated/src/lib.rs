//! A policy that keeps the file tools from changing generated files.

use harness_sdk::prelude::*;
use harness_seams::claim::Kind;
use harness_seams::tools::{Decision, PreExecute, ToolUse, Verdict};

#[derive(Deserialize, JsonSchema)]
struct Config {
    /// How the names of generated files end, such as `.lock`.
    endings: Vec<String>,
}

async fn judge(
    _: Context,
    config: Arc<Config>,
    call: ToolUse,
    next: Next<PreExecute>,
) -> Result<Decision> {
    for claim in call.claims.iter().filter(|claim| claim.kind == Kind::Write) {
        if config.endings.iter().any(|ending| claim.target.ends_with(ending)) {
            let reason = format!("`{}` is generated: change its source", claim.given);
            return Ok(Decision::new(Verdict::Deny).reason(reason));
        }
    }
    next.run(&call).await
}

plugin! {
    name: "policy-generated",
    config: Config,
    adds: [Listener::wrap(PreExecute, judge)],
}
