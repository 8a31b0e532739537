//! Remembers the user and the workspace from session to session.

mod claim;
mod commands;
mod engine;
mod entities;
mod extract;
mod recall;
mod score;
mod secret;
mod shelf;
mod tool;

use harness_sdk::host::Closing;
use harness_sdk::prelude::*;
use harness_seams::agent::{AgentTurn, PreStep};
use harness_seams::llm::Llm;
use harness_seams::memory::{Memory, MemoryStore};
use harness_seams::models::Models;
use harness_seams::scope::Workspace;
use harness_seams::secrets::Secrets;
use harness_seams::session::Session;
use harness_seams::structured::Structured;

use crate::engine::Engine;

/// Inside the listeners that mask or block the input.
const PRIORITY: i32 = 20;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// After each completed turn, have the cheap model find what is worth remembering.
    extract: bool,
    /// The most items of one user in one workspace, and the most that hold in all.
    #[schemars(range(min = 1, max = 10_000))]
    max_items: usize,
    /// The most tokens recalled for one prompt. With 0, only the pinned items are given.
    recall_tokens: u64,
    /// The most tokens of pinned items.
    pinned_tokens: u64,
    /// Ask the person before the agent saves or forgets an item of all their workspaces. Extraction then keeps to this one.
    ask_before_sharing: bool,
    /// Keep facts, skills and gotchas to the workspace that they came from.
    per_workspace: bool,
    /// How long a prompt waits for the embedding model, before keywords alone serve.
    embedding_wait_ms: u64,
    /// How long an exit waits for an extraction. One that is cut off is done after a later turn.
    #[schemars(range(max = 9_000))]
    exit_wait_ms: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            extract: false,
            max_items: 500,
            recall_tokens: 400,
            pinned_tokens: 400,
            ask_before_sharing: true,
            per_workspace: true,
            embedding_wait_ms: 2_000,
            exit_wait_ms: 5_000,
        }
    }
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    let engine = Arc::new(Engine::new(cx.clone(), config));
    cx.provide::<Memory>(engine.clone())?;
    let own = engine.clone();
    cx.wrap::<PreStep, _>(PRIORITY, move |cx, step, next| {
        recall::step(own.clone(), cx, step, next)
    })?;
    if engine.config.extract {
        let own = engine.clone();
        cx.wrap::<AgentTurn, _>(PRIORITY, move |cx, turn, next| {
            extract::turn(own.clone(), cx, turn, next)
        })?;
    }
    let own = engine.clone();
    cx.answer::<Closing, _>(0, move |cx, ()| own.clone().finish(cx))?;
    tool::add(&cx, &engine)?;
    commands::add(&cx, &engine)
}

plugin! {
    name: "memory",
    config: Config,
    provides: [Memory],
    needs: [MemoryStore],
    uses: [Llm, Models, Secrets, Session, Structured, Workspace],
    declarative: true,
    start: start,
}
