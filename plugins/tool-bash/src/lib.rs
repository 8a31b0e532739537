//! The tool that runs shell commands.

mod capture;
mod collect;
mod doctor;
mod excerpt;
mod language;
mod plain;
mod report;
mod sandbox;
mod watch;

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};

use futures::future::{Either, select};
use harness_sdk::prelude::*;
use harness_seams::artifacts::Artifacts;
use harness_seams::claim::Claim;
use harness_seams::scope::{DATA, DATA_VARIABLE, Sandbox, ScopeExt, Workspace};
use harness_seams::session::Session;
use harness_seams::shell::{Run, Shell};
use harness_seams::tools::{Call, Output, Tool, Tools};

use report::Timeout;
use watch::Questions;

const NAME: &str = "bash";

plugin! {
    name: "tool-bash",
    config: Config,
    needs: [Shell, Tools],
    uses: [Artifacts, Session, Workspace],
    adds: [Tool::new(NAME, bash).subject("command").claims(claims).timeout_s(0)],
    start: start,
}

/// The doctor's check is here because the shell's provider may be lazy, and so may only provide.
async fn start(cx: Context, _: Arc<Config>) -> Result<()> {
    language::announce(&cx)?;
    cx.diagnose(doctor::check)
}

/// How long commands may run.
#[derive(Deserialize, JsonSchema)]
struct Config {
    /// Seconds that a command may run if the call doesn't say. Default: 120.
    timeout_s: Option<NonZeroU32>,
    /// The most seconds that a call may ask for. Default: 3600, or `timeout_s` if that is more.
    max_timeout_s: Option<NonZeroU32>,
    /// Seconds past its timeout after which a command's outcome counts as unknown. Default: 30.
    margin_s: Option<NonZeroU32>,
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
    /// Ask to run outside the sandbox; only after the sandbox blocked it.
    #[serde(default)]
    unsandboxed: bool,
    /// Ask to let the user reach this port of the sandbox.
    open_port: Option<NonZeroU16>,
}

async fn claims(call: Call<Config>, args: Args) -> Result<Vec<Claim>> {
    let command = Claim::command(&call, &args.command, args.unsandboxed).await?;
    let is_enclosed = call.scope().sandbox()? != Sandbox::Off;
    let port = args.open_port.filter(|_| is_enclosed).map(|port| Claim::port(port.get()));
    Ok([command].into_iter().chain(port).collect())
}

async fn bash(call: Call<Config>, args: Args) -> Result<Output> {
    if args.command.trim().is_empty() {
        return Err(Error::new(code::INVALID, "Nothing ran: `command` is empty.")
            .remedy("Give the command to run."));
    }
    let timeout = call.config().timeout(args.timeout_s)?;
    let shell = call.service::<Shell>();
    let mut notes = Vec::new();
    if let Some(port) = args.open_port {
        let address = shell.open_port(port.get()).await?;
        notes.push(format!("The user can reach port {port} at {address}"));
    }
    let questions = Arc::<Questions>::default();
    let ask = questions.handler(&call, call.tool_use().clone());
    let patience = timeout.seconds + f64::from(call.config().margin_s.map_or(30, u32::from));
    let run = Run::new(args.command).timeout_ms((timeout.seconds * 1000.0).ceil() as u64);
    let data = call.scope().labels.remove(DATA).map(|folder| (DATA_VARIABLE.to_owned(), folder));
    let run = run.env(BTreeMap::from_iter(data));
    // Starting has a clock of its own, since it may have to connect first.
    let starting = std::pin::pin!(shell.run(run.unconfined(args.unsandboxed).ask(ask)));
    let running = match select(starting, questions.overdue(&call, patience)).await {
        Either::Left((running, _)) => running,
        Either::Right((overdue, _)) => Err(overdue),
    };
    let events = running.map_err(report::explain)?.events;
    let collected = collect::collect(&call, events, questions.overdue(&call, patience)).await;
    if let Ok(exit) = &collected.exit {
        sandbox::tell_user(&call, exit).await;
        notes.extend(sandbox::notes(&call.scope(), exit, &collected.text));
    }
    report::write(collected, notes, timeout)
}
