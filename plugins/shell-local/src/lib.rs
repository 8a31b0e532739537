//! Runs commands on this machine.
//!
//! The harness never starts a command itself. It hands each to a keeper (see `keeper/main.rs`),
//! which outlives it just long enough to end whatever the command started.

mod config;
mod image;
mod info;
mod keepers;
mod launch;
mod pump;
#[path = "../keeper/wire.rs"]
mod wire;

use std::sync::Once;

use harness_sdk::prelude::*;
use harness_seams::scope::{Sandbox, ScopeExt};
use harness_seams::shell::{Info, Run, Running, Shell, ShellProvider};

use config::{Config, Interpreter};
use keepers::Keepers;

plugin! {
    name: "shell-local",
    config: Config,
    provides: [Shell],
    lazy: true,
    start: start,
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    let interpreter = config.interpreter()?;
    let keepers = Arc::new(Keepers::new(config.environment()?, cx.folders().cache.clone()));
    cx.provide::<Shell>(Arc::new(LocalShell { interpreter, keepers: keepers.clone() }))?;
    cx.on_unload(async move |cx| keepers.dismiss(&cx).await)
}

struct LocalShell {
    interpreter: Interpreter,
    keepers: Arc<Keepers>,
}

#[async_trait]
impl ShellProvider for LocalShell {
    async fn info(&self, _: Context, (): ()) -> Result<Info> {
        Ok(info::describe(&self.interpreter.program))
    }

    async fn run(&self, cx: Context, run: Run) -> Result<Running> {
        let scope = cx.scope();
        let workspace = scope.workspace()?;
        admit(scope.sandbox()?)?;
        if cx.is_cancelled() {
            return Err(Error::cancelled());
        }
        let job = launch::job(&self.interpreter, workspace, &run)?;
        launch::start(&cx, &self.keepers, job, run)
    }
}

/// There is no sandbox, so a mode that promises one is refused or comes with a warning.
fn admit(mode: Sandbox) -> Result<()> {
    static WARNING: Once = Once::new();
    match mode {
        Sandbox::Off => {}
        Sandbox::Workspace => WARNING.call_once(|| {
            tracing::warn!(
                "shell commands run unconfined: `shell-local` has no sandbox, so they can read and \
                 write outside the workspace. Pass `--sandbox off` to silence this."
            );
        }),
        _ => {
            let cause = format!(
                "the command was not run: the sandbox mode is `{}`, and `shell-local` has no \
                 sandbox to enforce that",
                mode.name()
            );
            return Err(Error::new(code::DENIED, cause)
                .remedy("do without commands, or start the harness with `--sandbox off`"));
        }
    }
    Ok(())
}
