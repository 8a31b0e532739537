//! Runs real commands through the `shell` seam.

#![allow(clippy::unwrap_used)]

mod commands;
mod conformance;
mod powershell;
#[cfg(target_os = "linux")]
mod processes;
#[cfg(target_os = "linux")]
mod sandboxes;

use harness_sdk::prelude::*;
use harness_seams::shell::{Event, Exit, Run, Shell};
use harness_testkit::Bench;

async fn try_boot(config: Value) -> Result<Bench> {
    Bench::rig().plugin(&harness_shell_local::PLUGIN, config).start().await
}

async fn boot() -> Bench {
    try_boot(json!({})).await.unwrap()
}

#[derive(Debug)]
struct Ran {
    output: String,
    exit: Exit,
}

async fn start(cx: &Context, run: Run) -> Result<Stream<Event>> {
    Ok(cx.service::<Shell>().run(run).await?.events)
}

async fn finish(mut events: Stream<Event>) -> Result<Ran> {
    let mut output = Vec::new();
    loop {
        match events.try_next().await?.unwrap() {
            Event::Output { bytes } => output.extend_from_slice(&bytes),
            Event::Exit(exit) => {
                assert!(events.next().await.is_none());
                return Ok(Ran { output: String::from_utf8(output)?, exit });
            }
            other => panic!("{other:?}"),
        }
    }
}

async fn run(cx: &Context, run: Run) -> Result<Ran> {
    finish(start(cx, run).await?).await
}

async fn sh(bench: &Bench, command: &str) -> Ran {
    run(bench.cx(), Run::new(command)).await.unwrap()
}
