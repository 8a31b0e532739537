//! What hooks do around a turn, and at its end.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};

use harness_sdk::prelude::*;
use harness_seams::agent::{AgentTurn, Outcome, Stopping, Turn};
use harness_seams::child::{ancestors, is_child};
use harness_seams::message::Message;
use harness_seams::scope::{SESSION, WORKSPACE};
use harness_seams::session::Session;
use harness_seams::session::events::Notice;
use harness_seams::tools::{Catalog, NAMESPACE_SEPARATOR, Sources, ToolUse, Tools};
use parking_lot::Mutex;

use crate::Hooks;
use crate::hook::{Hook, Moment};
use crate::input::Input;
use crate::run::Verdict;

const USUAL_RETRIES: u32 = 3;

#[derive(Default)]
pub struct Turns {
    /// By session.
    running: Mutex<HashMap<String, Progress>>,
    has_checked_names: AtomicBool,
}

/// Of one turn. Each number is a hook's place.
#[derive(Default)]
struct Progress {
    /// A model was asked. In a replay none is, and no program may run.
    is_live: bool,
    /// A call that it is for has run.
    armed: HashSet<usize>,
    retries: HashMap<usize, u32>,
}

pub async fn run(
    hooks: Arc<Hooks>,
    cx: Context,
    turn: Turn,
    next: Next<AgentTurn>,
) -> Result<Outcome> {
    if !hooks.turns.has_checked_names.swap(true, Ordering::Relaxed) {
        warn_of_idle_names(&hooks, &cx).await?;
    }
    let protected = cx.narrow(&hooks.scripts.protect(&cx, &hooks.all).await?)?;
    hooks.turns.running.lock().insert(session(&cx), Progress::default());
    let outcome = next.run_in(&protected, &turn).await;
    hooks.turns.running.lock().remove(&session(&cx));
    outcome
}

/// A guard for `Bash` would never run, and nobody would know.
async fn warn_of_idle_names(hooks: &Hooks, cx: &Context) -> Result<()> {
    let all = hooks.all.iter().flat_map(|hook| hook.tools.iter().map(move |glob| (hook, glob)));
    // A namespace's tools may be absent for now.
    let mut idle =
        Vec::from_iter(all.filter(|(_, it)| !it.glob().glob().contains(NAMESPACE_SEPARATOR)));
    let tools = cx.list::<Catalog>().await?;
    idle.retain(|(_, glob)| !tools.iter().any(|tool| glob.is_match(&tool.item.spec.name)));
    if !idle.is_empty() && !cx.list::<Sources>().await?.is_empty() {
        let tools = cx.service::<Tools>().snapshot(()).await?.tools;
        idle.retain(|(_, glob)| !tools.iter().any(|tool| glob.is_match(&tool.name)));
    }
    for (hook, glob) in idle {
        tracing::warn!(
            "{hook} is for `{}`, which is no tool; see `harness tools list`",
            glob.glob()
        );
    }
    Ok(())
}

impl Hooks {
    pub fn note_request(&self, cx: &Context) {
        if let Some(progress) = self.turns.running.lock().get_mut(&session(cx)) {
            progress.is_live = true;
        }
    }

    pub fn note_call(&self, cx: &Context, call: &ToolUse) {
        for (place, _) in self.at(Moment::TurnEnd).filter(|(_, hook)| hook.matches(cx, call)) {
            self.progress(cx, |progress| progress.armed.insert(place));
            // A child may end at a limit, and never be checked itself.
            let (scope, mut running) = (cx.scope(), self.turns.running.lock());
            for above in ancestors(&scope)
                .iter()
                .filter(|it| scope.labels.get(WORKSPACE) == Some(&it.workspace))
            {
                running
                    .entry(above.session.clone())
                    .and_modify(|progress| _ = progress.armed.insert(place));
            }
        }
    }

    fn progress<T>(&self, cx: &Context, work: impl FnOnce(&mut Progress) -> T) -> T {
        let mut running = self.turns.running.lock();
        // A turn that began before a reload added these hooks has none.
        work(running.get_mut(&session(cx)).unwrap_or(&mut Progress::default()))
    }
}

pub async fn check(hooks: Arc<Hooks>, cx: Context, stopping: Stopping) -> Result<Option<Message>> {
    let is_due = |(place, hook): &(usize, &Hook)| {
        // A child answers only for what it has done itself.
        let is_for_all =
            hook.entry.tools.is_empty() && hook.entry.files.is_empty() && !is_child(&cx.scope());
        hooks.progress(&cx, |it| it.is_live && (is_for_all || it.armed.contains(place)))
    };
    let due = Vec::from_iter(hooks.at(Moment::TurnEnd).filter(is_due));
    for (place, hook) in due {
        let retries = hooks.progress(&cx, |it| it.retries.get(&place).copied().unwrap_or(0));
        let verdict = hooks.run(&cx, hook, &Input::turn_end(&cx, &stopping, retries)).await;
        if cx.is_cancelled() {
            return Err(Error::cancelled());
        }
        let most = hook.entry.max_retries.unwrap_or(USUAL_RETRIES);
        match &verdict {
            Verdict::Pass => {}
            Verdict::Objects(said) if retries < most => {
                hooks.progress(&cx, |progress| progress.retries.insert(place, retries + 1));
                notify(
                    &cx,
                    &format!("{hook} sends the agent back to work ({} of {most})", retries + 1),
                )
                .await;
                let text = format!(
                    "[You are not done: {hook} objects. Fix the cause, or say why you can't.]\n{said}"
                );
                return Ok(Some(Message::user(text).source(cx.row())));
            }
            Verdict::Objects(said) => {
                let last = said.lines().next_back().unwrap_or_default();
                notify(&cx, &format!("the turn ends, though {hook} objects: {last}")).await;
            }
            // The agent can't mend that.
            Verdict::Broken(_) => notify(&cx, &verdict.complaint(hook).unwrap_or_default()).await,
        }
    }
    Ok(None)
}

async fn notify(cx: &Context, text: &str) {
    let line = text[..text.floor_char_boundary(400)].replace('\n', ": ");
    if cx.service::<Session>().notify(&Notice::new(&line)).await.is_err() {
        tracing::warn!("{line}");
    }
}

fn session(cx: &Context) -> String {
    cx.label(SESSION).unwrap_or_default()
}
