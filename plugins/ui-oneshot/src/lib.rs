//! Runs one turn from the command line.

mod ask;
mod attach;
mod input;
mod json;
mod run;
mod screen;
mod terminal;
mod text;
mod words;

use harness_sdk::command::{Command, MAIN};
use harness_sdk::prelude::*;
use harness_seams::agent::Agent;
use harness_seams::approval::Approval;
use harness_seams::scope::Workspace;
use harness_seams::session::Session;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// Write all the model's text to standard output as it comes, even if that is no terminal.
    stream: bool,
    /// With a prompt given, how many seconds to wait for the first byte of piped input.
    stdin_wait_s: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self { stream: false, stdin_wait_s: 5 }
    }
}

struct FrontEnd {
    config: Arc<Config>,
    questions: Arc<ask::Desk>,
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    let questions = Arc::new(ask::Desk::default());
    cx.provide::<Approval>(questions.clone())?;
    Command::new(MAIN, run::main).add(&cx, &Arc::new(FrontEnd { config, questions }))
}

plugin! {
    name: "ui-oneshot",
    config: Config,
    provides: [Approval],
    needs: [Agent, Session, Workspace],
    uses: [harness_seams::media::Preparer],
    start: start,
}
