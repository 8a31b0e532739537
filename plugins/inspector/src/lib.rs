//! Reads how each call ended, and tells a stuck agent what to try instead.

mod advice;
mod hints;
mod watch;

use std::collections::HashMap;

use harness_sdk::prelude::*;
use harness_seams::agent::{PostStep, Stepped};
use harness_seams::llm::Llm;
use harness_seams::message::Message;
use harness_seams::models::Models;
use harness_seams::scope::ScopeExt;
use harness_seams::session::Session;
use harness_seams::session::events::Reflection;
use parking_lot::Mutex;

use watch::Watch;

/// With more sessions than this, the one that has been quiet the longest is forgotten.
const MOST_SESSIONS: usize = 4096;

plugin! {
    name: "inspector",
    config: Config,
    needs: [Session],
    uses: [Llm, Models],
    declarative: true,
    start: start,
}

/// When the inspector speaks.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// Give a hint after an error, an empty result or a weak one. Repeats are counted without it too.
    hints: bool,
    /// A search whose best hit has a lower `relevance` is weak.
    #[schemars(range(min = 0, max = 1))]
    min_relevance: f64,
    /// The turn ends when one call has given one result this many times. 0 means never.
    max_repeats: u32,
    /// When the agent is stuck, ask the model what to try instead. That costs a request.
    ask_model: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self { hints: true, min_relevance: 0.3, max_repeats: 8, ask_model: false }
    }
}

struct Inspector {
    config: Arc<Config>,
    /// By session.
    watches: Mutex<HashMap<String, Watch>>,
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    let inspector = Arc::new(Inspector { config, watches: Mutex::default() });
    Listener::wrap(PostStep, inspect).add(&cx, &inspector)
}

async fn inspect(
    cx: Context,
    inspector: Arc<Inspector>,
    step: Stepped,
    next: Next<PostStep>,
) -> Result<Vec<Message>> {
    let mut reflections = inspector.look(cx.scope().session()?, &step)?;
    let mut messages = next.run(&step).await?;
    for reflection in &mut reflections {
        if inspector.config.ask_model && watch::is_stuck(reflection) {
            reflection.hint.extend(advice::ask(&cx, &step, &reflection.call).await);
        }
        cx.service::<Session>().log(reflection).await?;
    }
    if !reflections.is_empty() {
        let hints = Vec::from_iter(reflections.iter().map(|it| format!("[Hint: {}]", it.hint)));
        messages.push(Message::user(hints.join("\n")).source(cx.row()));
    }
    Ok(messages)
}

impl Inspector {
    fn look(&self, session: &str, step: &Stepped) -> Result<Vec<Reflection>> {
        let mut watches = self.watches.lock();
        let mut watch = watches
            .remove(session)
            .filter(|it| it.turn == step.turn)
            .unwrap_or_else(|| Watch::new(step.turn));
        let reflections = watch.look(&self.config, &step.calls)?;
        if watches.len() >= MOST_SESSIONS {
            let oldest = watches.values().map(|watch| watch.used).min();
            watches.retain(|_, watch| Some(watch.used) != oldest);
        }
        watches.insert(session.into(), watch);
        Ok(reflections)
    }
}
