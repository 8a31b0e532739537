//! Runs a turn: model requests and tool calls until nothing is owed.

mod answer;
mod bound;
mod calls;
mod epoch;
mod repair;
mod toolbox;
mod turn;

use std::num::{NonZeroU32, NonZeroU64};

use harness_sdk::prelude::*;
use harness_seams::agent::{Agent, AgentProvider, AgentTurn, Outcome, Turn};
use harness_seams::approval::Approval;
use harness_seams::llm::Llm;
use harness_seams::prompt::Prompt;
use harness_seams::session::Session;
use harness_seams::tools::Tools;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// A turn stops after this many model requests.
    max_steps: NonZeroU32,
    /// A turn stops after this many seconds.
    timeout_s: Option<NonZeroU64>,
    /// How many calls that change nothing may run at once.
    max_parallel: NonZeroU32,
}

impl Default for Config {
    fn default() -> Self {
        let above_zero = |number| NonZeroU32::new(number).unwrap_or(NonZeroU32::MIN);
        Self { max_steps: above_zero(200), timeout_s: None, max_parallel: above_zero(16) }
    }
}

struct Loop(Arc<Config>);

#[async_trait]
impl AgentProvider for Loop {
    async fn run(&self, cx: Context, turn: Turn) -> Result<Outcome> {
        let config = self.0.clone();
        cx.waterfall::<AgentTurn, _>(&turn, move |cx, turn| turn::run(cx, config.clone(), turn))
            .await
    }
}

plugin! {
    name: "agent-loop",
    config: Config,
    provides: [Agent],
    needs: [Llm, Prompt, Session, Tools],
    uses: [Approval],
    start: async |cx: Context, config| cx.provide::<Agent>(Arc::new(Loop(config))),
}
