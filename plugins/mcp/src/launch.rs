//! Starts the servers whose tools are known, once the model has its request. So they take no time
//! from it, and what makes no request, such as a replay, starts none.

use std::collections::HashMap;
use std::sync::Once;
use std::time::Duration;

use harness_sdk::prelude::*;
use harness_seams::agent::TurnStopping;
use harness_seams::llm::LlmStream;
use harness_seams::scope::SESSION;
use parking_lot::Mutex;

use crate::pool::Pool;
use crate::server::Server;
use crate::status;

/// Enough for the request to be on its way.
const HEAD_START: Duration = Duration::from_millis(50);
/// Inside the listeners that may hold a request up, or answer it themselves.
const INNERMOST: i32 = 1000;
const MOST_SESSIONS: usize = 4096;

pub struct Launcher {
    /// It listens only from its first use, so that a run with no server pays nothing.
    listening: Once,
    /// By session.
    waiting: Mutex<HashMap<Option<String>, Vec<Arc<Server>>>>,
}

impl Default for Launcher {
    fn default() -> Self {
        Self { listening: Once::new(), waiting: Mutex::default() }
    }
}

/// Starts `servers` after the next request of this call's session.
pub fn schedule(cx: &Context, pool: &Arc<Pool>, servers: Vec<Arc<Server>>) {
    if servers.is_empty() {
        return;
    }
    // It fails only if the plugin is unloading.
    pool.launcher.listening.call_once(|| drop(listen(pool)));
    let mut waiting = pool.launcher.waiting.lock();
    if waiting.len() > MOST_SESSIONS {
        // They still start when a tool is called.
        waiting.clear();
    }
    waiting.insert(cx.label(SESSION), servers);
}

fn listen(pool: &Arc<Pool>) -> Result<()> {
    let own = pool.clone();
    pool.cx.wrap::<LlmStream, _>(INNERMOST, move |cx, request, next| {
        launch(&cx, &own);
        next.run(&request)
    })?;
    let own = pool.clone();
    // A notice between turns might reach nobody, so a failed start is told as the turn ends.
    pool.cx.answer::<TurnStopping, _>(0, move |cx, _| {
        let servers = own.of(&cx).unwrap_or_default();
        async move {
            for server in servers {
                status::warn(&cx, &server).await;
            }
            Ok(None)
        }
    })?;
    Ok(())
}

fn launch(cx: &Context, pool: &Pool) {
    if pool.launcher.waiting.lock().is_empty() {
        return;
    }
    let session = cx.label(SESSION);
    let Some(servers) = pool.launcher.waiting.lock().remove(&session) else { return };
    let head_start = pool.cx.sleep(HEAD_START);
    pool.cx.spawn(async move {
        head_start.await;
        servers.iter().for_each(Server::start);
        Ok(())
    });
}
