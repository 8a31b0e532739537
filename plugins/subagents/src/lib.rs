//! Hands tasks to other agents, each with a session of its own.

mod agents;
mod background;
mod child;
mod family;
mod fork;
mod reach;
mod room;
mod steering;
mod tool;
mod worktree;

use std::num::NonZeroU16;

use harness_sdk::prelude::*;
use harness_seams::agent::{Agent, Outcome};
use harness_seams::inbox::Inbox;
use harness_seams::llm::Llm;
use harness_seams::session::Session;
use harness_seams::shell::Shell;
use harness_seams::subagents::{Definition, Subagents, SubagentsProvider, Task};
use harness_seams::tools::Tools;

use family::Families;
use room::Rooms;

plugin! {
    name: "subagents",
    config: Config,
    provides: [Subagents],
    needs: [Session],
    uses: [Agent, Inbox, Llm, Shell, Tools],
    declarative: true,
    start: start,
}

/// How large a tree of agents may grow.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// How many levels of subagents there may be below a session.
    #[schemars(range(min = 1, max = 8))]
    max_depth: u8,
    /// How many of one tree's subagents may work at once on each level. The others wait.
    max_parallel: NonZeroU16,
    /// Offer the model the `subagent` tool. Workflows start agents without it.
    tool: bool,
}

impl Default for Config {
    fn default() -> Self {
        let max_parallel = const { NonZeroU16::new(8).expect("it is not zero") };
        Self { max_depth: 3, max_parallel, tool: true }
    }
}

struct Nursery {
    /// The plugin's own context.
    home: Context,
    config: Arc<Config>,
    families: Arc<Families>,
    rooms: Rooms,
}

#[async_trait]
impl SubagentsProvider for Nursery {
    async fn run(&self, cx: Context, task: Task) -> Result<Outcome> {
        child::run(self, &cx, task).await
    }

    async fn agents(&self, cx: Context, (): ()) -> Result<Vec<Definition>> {
        agents::all(&cx).await
    }
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    let (families, rooms) = (Families::new(&cx), Rooms::new(config.max_parallel));
    let nursery = Arc::new(Nursery { home: cx.clone(), config, families, rooms });
    if nursery.config.tool {
        tool::tool().add(&cx, &nursery)?;
    }
    cx.provide::<Subagents>(nursery)
}
