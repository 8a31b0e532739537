//! Plan mode. It is enforced where calls run, so the tool list and the prompt never change.

mod enforce;
mod mode;
mod present;
mod tell;

use harness_sdk::prelude::*;
use harness_seams::agent::AgentTurn;
use harness_seams::message::Message;
use harness_seams::session::Session;
use harness_seams::slash::{Reply, Slash};
use harness_seams::status::Badges;
use harness_seams::tools::Tools;

use mode::Plan;

plugin! {
    name: "plan",
    config: Config,
    needs: [Session, Tools],
    start: start,
}

/// Plan mode.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// Each session begins in plan mode, also one that is resumed.
    start: bool,
    /// The tools that may run commands in plan mode. Each must start them anew through `shell`.
    shells: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self { start: false, shells: vec!["bash".into()] }
    }
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    let plan = Arc::new(Plan::new(config));
    if plan.config.start {
        let own = plan.clone();
        cx.wrap(0, move |cx: Context, turn, next: Next<AgentTurn>| {
            let plan = own.clone();
            async move {
                plan.begin(&cx).await?;
                next.run(&turn).await
            }
        })?;
    }
    enforce::listen(&cx, &plan)?;
    tell::listen(&cx, &plan)?;
    present::tool().add(&cx, &plan)?;
    let help = "Turn plan mode on or off: the agent only reads until you approve its plan";
    Slash::new("plan", help, toggle).arguments("[PROMPT]").anytime().add(&cx, &plan)?;
    let badge = cx.handler(move |cx: Context, ()| {
        let plan = plan.clone();
        async move { Ok(if plan.is_on(&cx).await? { "plan mode".into() } else { String::new() }) }
    });
    cx.contribute::<Badges>(&badge).map(drop)
}

/// A prompt is always something to plan, so it never turns the mode off.
async fn toggle(cx: Context, plan: Arc<Plan>, prompt: String) -> Result<Reply> {
    let on = !prompt.is_empty() || !plan.is_on(&cx).await?;
    plan.set(&cx, on).await?;
    let reply = Reply::from(match on {
        true => "Plan mode is on: the agent can read, and change nothing.",
        false => "Plan mode is off.",
    });
    Ok(if prompt.is_empty() { reply } else { reply.prompt(Message::user(prompt)) })
}
