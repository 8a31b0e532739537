//! Runs commands on this machine, in a sandbox where there is one.
//!
//! The harness never starts a command itself. It hands each to a keeper (see `harness-keeper`),
//! which outlives it just long enough to end whatever the command started.

mod config;
mod info;
mod launch;
mod powershell;
mod pump;
#[cfg_attr(not(target_os = "linux"), path = "no_sandbox.rs")]
mod sandbox;
mod terminal;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Once, OnceLock};
use std::time::Duration;

use harness_keeper::{image, keepers, wire};
use harness_sdk::prelude::*;
use harness_seams::claim::Kind;
use harness_seams::scope::{SANDBOX, Sandbox, ScopeExt};
use harness_seams::secrets;
use harness_seams::shell::{Info, Run, Running, Shell, ShellProvider};

use config::{Config, Environment, Interpreter};
use keepers::Keepers;
use launch::Place;
use sandbox::Sandboxes;

/// Longer than a keeper or a guard goes on trying to end its processes.
const DISMISSAL: Duration = Duration::from_secs(4);

plugin! {
    name: "shell-local",
    config: Config,
    provides: [Shell],
    start: start,
}

/// What all sandboxes have in common.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
struct Machine {
    config: Arc<Config>,
    environment: Environment,
    cache: PathBuf,
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    let interpreter = config.interpreter()?;
    let environment = config.environment(&interpreter)?;
    if interpreter.is_powershell {
        powershell::make_folders(&environment);
    }
    let cache = cx.folders().cache.clone();
    let keepers = Keepers::unconfined(cache.clone());
    let machine = Machine { config, environment: environment.clone(), cache };
    let sandboxes = Arc::new(Sandboxes::new(machine));
    cx.provide::<Shell>(Arc::new(LocalShell {
        interpreter,
        environment,
        keepers: keepers.clone(),
        sandboxes: sandboxes.clone(),
        info: OnceLock::new(),
    }))?;
    cx.on_unload(async move |cx| {
        let gone = cx.blocking(move || {
            let ending = keepers.hang_up();
            sandboxes.dismiss();
            ending.iter().for_each(|keeper| keeper.reap());
            Ok(())
        });
        cx.timeout(DISMISSAL, gone).await.map_err(|error| error.context("ending commands"))?
    })
}

struct LocalShell {
    interpreter: Interpreter,
    environment: Environment,
    /// Those outside any sandbox.
    keepers: Arc<Keepers>,
    sandboxes: Arc<Sandboxes>,
    info: OnceLock<Info>,
}

#[async_trait]
impl ShellProvider for LocalShell {
    async fn info(&self, cx: Context, (): ()) -> Result<Info> {
        if let Some(info) = self.info.get() {
            return Ok(info.clone());
        }
        // Trying out a sandbox takes a process, and is wasted on a caller who may run nothing.
        if cx.scope().grants.get(SANDBOX).is_some_and(Vec::is_empty) {
            return Ok(info::outline(&self.interpreter.program));
        }
        let (backend, gaps) = self.blocking(&cx, |all, scope| Ok(all.describe(scope))).await?;
        let info = info::describe(&self.interpreter.program, backend).sandbox_gaps(gaps);
        Ok(self.info.get_or_init(|| info).clone())
    }

    async fn run(&self, cx: Context, run: Run) -> Result<Running> {
        let scope = cx.scope();
        let mut job = launch::job(&self.interpreter, scope.workspace()?, &run)?;
        let mut variables = self.environment.without(&secrets::known(&cx).await?);
        let place = self.place(&cx, &scope, &run).await?;
        if cx.is_cancelled() {
            return Err(Error::cancelled());
        }
        place.adjust(&mut variables);
        if job.has_terminal {
            terminal::announce(&mut variables);
        }
        variables.extend(job.env);
        job.env = variables.into_iter().collect();
        launch::start(&cx, place, job, run)
    }

    async fn open_port(&self, cx: Context, port: u16) -> Result<String> {
        let scope = cx.scope();
        let mut address = None;
        if scope.sandbox()? != Sandbox::Off {
            if !scope.permits(Kind::Port).contains(&port.to_string()) {
                return Err(Error::new(
                    code::DENIED,
                    format!("opening port {port} was not approved"),
                ));
            }
            address = self.blocking(&cx, move |all, scope| all.open_port(scope, port)).await?;
        }
        Ok(address.unwrap_or(SocketAddr::from((Ipv4Addr::LOCALHOST, port))).to_string())
    }
}

impl LocalShell {
    async fn blocking<T: Send + 'static>(
        &self,
        cx: &Context,
        work: impl FnOnce(&Sandboxes, &Scope) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sandboxes, scope) = (self.sandboxes.clone(), cx.scope());
        cx.blocking(move || work(&sandboxes, &scope)).await
    }

    async fn place(&self, cx: &Context, scope: &Scope, run: &Run) -> Result<Box<dyn Place>> {
        let (mode, keepers) = (scope.sandbox()?, self.keepers.clone());
        if mode == Sandbox::Off {
            return Ok(Box::new(keepers));
        } else if run.unconfined {
            if !scope.permits(Kind::Command).contains(&run.command) {
                let cause = "the command was not run: leaving the sandbox was not approved";
                return Err(Error::new(code::DENIED, cause).remedy("run it in the sandbox"));
            }
            return self.blocking(cx, |all, scope| Ok(all.leave(scope, keepers))).await;
        } else if let Some(place) = self.blocking(cx, Sandboxes::enter).await? {
            return Ok(place);
        }
        do_without_sandbox(mode, &self.info(cx.clone(), ()).await?.sandbox_gaps.join(" "))?;
        Ok(Box::new(keepers))
    }
}

/// A mode that promises a sandbox is refused, or comes with a warning.
fn do_without_sandbox(mode: Sandbox, why: &str) -> Result<()> {
    static WARNING: Once = Once::new();
    if mode != Sandbox::Workspace {
        let cause = format!(
            "the command was not run: this machine has no sandbox to enforce `{}`. {why}",
            mode.name()
        );
        return Err(Error::new(code::DENIED, cause)
            .remedy("do without commands, or start the harness with `--sandbox off`"));
    }
    WARNING.call_once(|| {
        tracing::warn!(
            "there is no sandbox, so shell commands run unconfined, and can read and write outside \
             the workspace. {why} Pass `--sandbox off` to silence this."
        );
    });
    Ok(())
}
