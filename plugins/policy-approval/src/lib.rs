//! Decides what happens to calls that need approval.

use harness_sdk::prelude::*;
use harness_seams::tools::{Decision, PreExecute, ToolUse, Verdict};

/// Outside the other listeners, so that it settles whatever any of them wants asked.
const PRIORITY: i32 = -1000;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// What happens to a call that needs approval.
    mode: Mode,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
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

async fn settle(mode: Mode, call: ToolUse, next: Next<PreExecute>) -> Result<Decision> {
    let decision = next.run(&call).await?;
    Ok(match (decision.verdict, mode) {
        (Verdict::Ask, Mode::Allow) => Decision::new(Verdict::Allow),
        (Verdict::Ask, Mode::Deny) => Decision::new(Verdict::Deny)
            .reason("it needs approval, and this run refuses all such calls"),
        _ => decision,
    })
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    cx.wrap(PRIORITY, move |_, call, next| settle(config.mode, call, next)).map(drop)
}

plugin! {
    name: "policy-approval",
    config: Config,
    start: start,
}
