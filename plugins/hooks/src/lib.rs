//! Runs the user's own programs before and after tools, and at a turn's end.

mod after;
mod before;
mod config;
mod doctor;
mod hook;
mod input;
mod named;
mod output;
mod rewritten;
mod run;
mod scripts;
mod turn;

use harness_sdk::prelude::*;
use harness_seams::agent::TurnStopping;
use harness_seams::fs::Fs;
use harness_seams::llm::LlmStream;
use harness_seams::scope::Workspace;
use harness_seams::secrets::Secrets;
use harness_seams::session::Session;
use harness_seams::shell::Shell;
use harness_seams::tools::{Explainer, Explainers, Explanation, Offered};

use config::Config;
use hook::{Hook, Moment};

/// Outside the listeners that prepare for a call, such as the one that takes a checkpoint.
const BEFORE: i32 = -1500;
/// Inside the listeners that mask and inspect results, so that a hook's words pass them too.
const AFTER: i32 = -400;
/// Inside the listener that checks the workspace's machine.
const TURN: i32 = 0;
/// Outside the listeners that retry.
const REQUEST: i32 = -300;
/// After other listeners, so that a turn which goes on anyway is not checked twice.
const STOPPING: i32 = 1000;

plugin! {
    name: "hooks",
    config: Config,
    uses: [Fs, Secrets, Session, Shell, Workspace],
    declarative: true,
    start: start,
}

/// What the listeners share.
struct Hooks {
    /// The plugin's own context, whose scope no turn has narrowed.
    root: Context,
    all: Vec<Hook>,
    scripts: scripts::Scripts,
    turns: turn::Turns,
}

impl Hooks {
    /// With their places in `all`.
    fn at(&self, moment: Moment) -> impl Iterator<Item = (usize, &Hook)> {
        self.all.iter().enumerate().filter(move |(_, hook)| hook.moment == moment)
    }

    fn explain(&self, tool: &Offered) -> Explanation {
        let lines = |moment, power: &str| -> Vec<String> {
            let hooks = self.at(moment).filter(|(_, hook)| hook.names(&tool.name, &tool.full_name));
            hooks.map(|(_, hook)| format!("{hook} {power}")).collect()
        };
        Explanation::new()
            .before(lines(Moment::Before, "may deny it, once it is allowed"))
            .after(lines(Moment::After, "checks it"))
    }
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    let all = Hook::all(&config)?;
    if all.is_empty() {
        return Ok(());
    }
    let (scripts, turns) = Default::default();
    let hooks = Arc::new(Hooks { root: cx.clone(), all, scripts, turns });
    let own = hooks.clone();
    cx.wrap(TURN, move |cx, turn, next| turn::run(own.clone(), cx, turn, next))?;
    let own = hooks.clone();
    cx.wrap(BEFORE, move |cx, call, next| before::check(own.clone(), cx, call, next))?;
    let own = hooks.clone();
    cx.wrap(AFTER, move |cx, finished, next| after::check(own.clone(), cx, finished, next))?;
    let own = hooks.clone();
    cx.wrap(REQUEST, move |cx: Context, request, next: Next<LlmStream>| {
        own.note_request(&cx);
        next.run(&request)
    })?;
    let own = hooks.clone();
    cx.answer::<TurnStopping, _>(STOPPING, move |cx, end| turn::check(own.clone(), cx, end))?;
    let own = hooks.clone();
    cx.diagnose(move |cx| doctor::check(own.clone(), cx))?;
    let explain = cx.handler(move |_, tool: Offered| std::future::ready(Ok(hooks.explain(&tool))));
    cx.contribute::<Explainers>(&Explainer::new(explain)).map(drop)
}
