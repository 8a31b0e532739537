//! The suite for providers of `shell`.

mod commands;
mod processes;
mod sandbox;
mod terminal;

use harness_sdk::prelude::*;

use super::{Report, scene};

/// Tests the provider that `cx` reaches, in a scratch folder that it makes in the workspace of `cx`.
/// The shell must speak `sh`, and the scope must let it run outside a sandbox, as a bench's does.
///
/// For another machine, add an `fs` row that acts there, and pass `bench.kernel().context()`.
/// A context without a workspace gets the one that `Fs.site` names.
pub async fn check(cx: &Context) -> Report {
    scene::play(cx, "shell", &[commands::CASES, processes::CASES, sandbox::CASES, terminal::CASES])
        .await
}
