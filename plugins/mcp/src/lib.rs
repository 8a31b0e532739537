//! The tools, resources and prompts of MCP servers.

mod cache;
mod catalog;
mod command;
mod config;
mod content;
mod elicit;
mod form;
mod launch;
mod listing;
mod pool;
mod prompts;
mod request;
mod resources;
mod secrets;
mod server;
mod spill;
mod status;
mod text;
mod tools;

use harness_mcp_contract::Mcp;
use harness_mcp_contract::auth::McpAuth;
use harness_mcp_contract::client::McpClient;
use harness_sdk::prelude::*;
use harness_seams::artifacts::Artifacts;
use harness_seams::media::Preparer;
use harness_seams::scope::Workspace;
use harness_seams::secrets::{Holder, Known};
use harness_seams::session::Session;
use harness_seams::slash::{self, Openers, Reply};
use harness_seams::status::Badges;

use config::Config;
use pool::Pool;

plugin! {
    name: "mcp",
    config: Config,
    provides: [Mcp],
    needs: [McpClient],
    uses: [Artifacts, McpAuth, Preparer, Session, Workspace],
    declarative: true,
    start: start,
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    let pool = Pool::new(cx.clone(), config);
    if !pool.config.servers.is_empty() {
        offer(&pool)?;
    }
    command::slash().add(&cx, &pool)?;
    let own = pool.clone();
    cx.diagnose(move |cx| status::doctor(cx, own.clone()))?;
    cx.provide::<Mcp>(pool)
}

/// Done once there is a server, so that a run without any never calls here.
fn offer(pool: &Arc<Pool>) -> Result<()> {
    let mut is_offered = pool.is_offered.lock();
    if std::mem::replace(&mut *is_offered, true) {
        return Ok(());
    }
    let (cx, own) = (&pool.cx, pool.clone());
    cx.contribute::<harness_seams::tools::Sources>(&bind(pool, tools::sets))?;
    cx.contribute::<slash::Sources>(&bind(pool, prompts::commands))?;
    cx.contribute::<Badges>(&bind(pool, status::badge))?;
    cx.contribute::<Known>(&Holder::new(bind(pool, credentials)))?;
    let open = cx.handler(move |cx, _| {
        let started = own.of(&cx).map(|servers| servers.iter().for_each(|server| server.start()));
        std::future::ready(started.map(|()| Reply::new()))
    });
    cx.contribute::<Openers>(&open).map(drop)
}

async fn credentials(cx: Context, pool: Arc<Pool>) -> Result<Vec<Secret>> {
    Ok(pool.of(&cx)?.iter().flat_map(|server| server.credentials().to_vec()).collect())
}

fn bind<O, R>(pool: &Arc<Pool>, answer: fn(Context, Arc<Pool>) -> R) -> Handler<(), O>
where
    O: harness_sdk::Payload,
    R: Future<Output = Result<O>> + Send + 'static,
{
    let own = pool.clone();
    pool.cx.handler(move |cx, ()| answer(cx, own.clone()))
}
