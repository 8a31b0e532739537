//! The tool that runs shell commands.

mod capture;
mod collect;
mod excerpt;
mod plain;
mod report;

use std::num::NonZeroU32;

use harness_sdk::prelude::*;
use harness_seams::artifacts::Artifacts;
use harness_seams::claim::Claim;
use harness_seams::shell::{Run, Shell};
use harness_seams::tools::{Call, Output, Tool, Tools};

use report::Timeout;

plugin! {
    name: "tool-bash",
    config: Config,
    needs: [Shell, Tools],
    uses: [Artifacts],
    adds: [Tool::new("bash", bash).subject("command").claims(claims)],
}

/// How long commands may run.
#[derive(Deserialize, JsonSchema)]
struct Config {
    /// Seconds that a command may run if the call doesn't say. Default: 120.
    timeout_s: Option<NonZeroU32>,
    /// The most seconds that a call may ask for. Default: 3600, or `timeout_s` if that is more.
    max_timeout_s: Option<NonZeroU32>,
}

impl Config {
    fn timeout(&self, asked: Option<f64>) -> Result<Timeout> {
        let usual = f64::from(self.timeout_s.map_or(120, u32::from));
        let most = self.max_timeout_s.map_or(usual.max(3600.0), |most| most.get().into());
        let seconds = asked.unwrap_or(usual).min(most);
        if seconds <= 0.0 {
            let cause = format!("Nothing ran: `timeout_s` must be above 0, but is {seconds}.");
            return Err(Error::new(code::INVALID, cause)
                .remedy(format!("Leave it out, or give up to {most} seconds.")));
        }
        Ok(Timeout { seconds, most })
    }
}

/// Run a shell command. Each call starts a new shell in the workspace, with no terminal or input.
/// Gives stdout and stderr together, and the exit status. Long output is cut, and saved to a file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    command: String,
    /// Seconds until it is stopped; usually 120.
    timeout_s: Option<f64>,
}

async fn claims(call: Call<Config>, args: Args) -> Result<Vec<Claim>> {
    Ok(vec![Claim::command(&call, &args.command, false).await?])
}

async fn bash(call: Call<Config>, args: Args) -> Result<Output> {
    if args.command.trim().is_empty() {
        return Err(Error::new(code::INVALID, "Nothing ran: `command` is empty.")
            .remedy("Give the command to run."));
    }
    let timeout = call.config().timeout(args.timeout_s)?;
    let run = Run::new(args.command).timeout_ms((timeout.seconds * 1000.0).ceil() as u64);
    let running = call.service::<Shell>().run(run).await?;
    report::write(collect::collect(&call, running.events).await, timeout)
}
