//! Tells the model of the mode in messages, which leave the cached start of its requests alone.

use harness_sdk::prelude::*;
use harness_seams::agent::{Pins, PreStep, Step};
use harness_seams::message::Message;
use harness_seams::questions::is_attended;
use harness_seams::session::{EventData, Session};

use crate::mode::{Plan, is_inherited};
use crate::present;

/// Inside the listeners that may block a step.
const PRIORITY: i32 = 1000;

const ON: &str = "[Plan mode is on. Investigate, and change nothing: edits are refused, and commands \
    run read-only with no network.";
const OFF: &str = "[The user has turned plan mode off. You can change things again.]";

/// `plan/told`: what the model has last been told.
#[derive(Serialize, Deserialize)]
pub struct Told {
    pub on: bool,
}

impl EventData for Told {
    const TYPE: &'static str = "plan/told";
}

pub fn listen(cx: &Context, plan: &Arc<Plan>) -> Result<()> {
    let own = plan.clone();
    cx.wrap(PRIORITY, move |cx, step, next| announce(own.clone(), cx, step, next))?;
    let pin = cx.handler(async |cx: Context, ()| match was_told_on(&cx).await? {
        true => instructions(&cx).await,
        false => Ok(String::new()),
    });
    cx.contribute::<Pins>(&pin).map(drop)
}

async fn announce(plan: Arc<Plan>, cx: Context, step: Step, next: Next<PreStep>) -> Result<Step> {
    let mut step = next.run(&step).await?;
    let on = plan.is_on(&cx).await?;
    if step.blocked.is_none() && on != was_told_on(&cx).await? {
        let text = if on { instructions(&cx).await? } else { OFF.into() };
        cx.service::<Session>().log(&Told { on }).await?;
        step.messages.push(Message::user(text).source(cx.row()));
    }
    Ok(step)
}

async fn was_told_on(cx: &Context) -> Result<bool> {
    Ok(cx.service::<Session>().standing_of::<Told>().await?.is_some_and(|(_, told)| told.on))
}

async fn instructions(cx: &Context) -> Result<String> {
    let ending = match is_attended(cx).await? && !is_inherited(&cx.scope()) {
        true => format!("give it to `{}`; only the user's approval ends the mode", present::NAME),
        false => "give it as your answer".into(),
    };
    Ok(format!(
        "{ON} If changes are wanted, work out a short, concrete plan (which files, what changes, how \
         to check them) and {ending}.]"
    ))
}
