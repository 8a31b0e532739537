//! The plain front end: one turn from the command line, or a turn for each line of input.

mod ask;
mod commands;
mod conversation;
mod follow;
mod input;
mod json;
mod menu;
mod question;
mod realtime;
mod run;
mod screen;
mod terminal;
mod text;
mod words;
mod workflow;

use harness_sdk::command::{Command, MAIN};
use harness_sdk::host::Host;
use harness_sdk::prelude::*;
use harness_seams::agent::Agent;
use harness_seams::approval::Approval;
use harness_seams::llm::Llm;
use harness_seams::media::Preparer;
use harness_seams::models::Models;
use harness_seams::scope::Workspace;
use harness_seams::session::Session;
use harness_seams::terminal::Terminal;
use harness_seams::workflow::Workflows;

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

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    ask::explain(&cx)?;
    Command::new("workflow run", workflow::run).add(&cx, &config)?;
    Command::new("workflow resume", workflow::resume).add(&cx, &config)?;
    Command::new("realtime", realtime::run).add(&cx, &config)?;
    Command::new(MAIN, run::main).add(&cx, &config)
}

plugin! {
    name: "ui-oneshot",
    config: Config,
    needs: [Agent, Session, Workspace],
    uses: [Approval, Host, Llm, Models, Preparer, Terminal, Workflows],
    start: start,
}
