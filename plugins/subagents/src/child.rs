//! One task of one child.

use harness_nest::Nest;
use harness_sdk::prelude::*;
use harness_seams::agent::{Agent, Outcome, Turn, TurnStatus};
use harness_seams::inbox::{Inbox, Kind};
use harness_seams::llm::{Llm, Pick, Route};
use harness_seams::message::Message;
use harness_seams::session::Open;
use harness_seams::subagents::{Definition, Task};

use crate::worktree::Worktree;
use crate::{Nursery, agents, fork, reach};

const ROLE: &str = "You are a subagent. Another agent gave you your task, and gets nothing but your \
    last message, so make that a whole report. Nobody can answer your questions.";

pub async fn run(nursery: &Nursery, cx: &Context, task: Task) -> Result<Outcome> {
    let family = nursery.families.of(cx).await?;
    let earlier = family.known(&task.id);
    let agent = agents::named(cx, earlier.as_ref().map_or(&task.agent, |it| &it.name)).await?;
    let is_apart = earlier.as_ref().map_or(task.worktree || agent.worktree, |it| it.worktree);
    let reach = reach::of(cx, &agent, nursery.config.max_depth).await?;
    let route = cx.service::<Llm>().route(()).await?;
    let _place = nursery.rooms.enter(cx).await?;

    let (nest, is_new) = match Nest::open(cx, Open::new().id(earlier.map(|it| it.session))).await {
        // It never got as far as its first event, or was kept nowhere.
        Err(error) if error.is(code::NOT_FOUND) => (Nest::open(cx, Open::new()).await?, true),
        nest => (nest?, family.known(&task.id).is_none()),
    };
    let started = nest.announcement(&task.id, &agent.name)?.call(&task.call).worktree(is_apart);
    family.note(&started, &started.parent);
    let work = async |child: Context| {
        if task.fork && is_new {
            fork::copy(cx, &child).await?;
        }
        if !is_apart {
            return turns(&child.narrow(&reach)?, &agent, &task, route).await;
        }
        let worktree = Worktree::make(&nursery.home, &child).await?;
        let outcome = async {
            let within = child.narrow(&worktree.scope()?)?;
            turns(&within.narrow(&reach)?, &agent, &task, route).await
        };
        let (outcome, changes) = (outcome.await, worktree.finish().await);
        let mut outcome = outcome?;
        outcome.answer = format!("{}\n\n{}", outcome.answer, changes?).trim_start().into();
        Ok(outcome)
    };
    nest.run(&started, work).await
}

/// What its parent says as it ends makes another turn.
async fn turns(child: &Context, agent: &Definition, task: &Task, route: Route) -> Result<Outcome> {
    let parts = [ROLE, &agent.prompt, &task.instructions];
    let instructions =
        Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n\n");
    let turn =
        Turn::new().route(choose(child, agent, task, route).await?).instructions(instructions);
    let mut turn = turn.max_steps(agent.max_steps).timeout_s(agent.timeout_s);
    turn.input.push(Message::user(&task.text));
    loop {
        let outcome = child.service::<Agent>().run(turn.clone()).await?;
        let late = child.service::<Inbox>().take(vec![Kind::Steering]).await.unwrap_or_default();
        if late.is_empty() || outcome.status != TurnStatus::Completed {
            return Ok(outcome);
        }
        turn.input = late.into_iter().map(|letter| letter.message).collect();
    }
}

/// `route` is the parent's.
async fn choose(child: &Context, agent: &Definition, task: &Task, route: Route) -> Result<Route> {
    let or = |first: &str, second: &str| if first.is_empty() { second } else { first }.to_owned();
    let mut pick = Pick::new().model(or(&task.model, &agent.model));
    if pick.model.is_empty() && agent.provider.is_empty() {
        let effort = or(&agent.effort, &route.effort);
        return Ok(route.effort(effort));
    }
    (pick.provider, pick.effort) = (or(&agent.provider, &route.provider), agent.effort.clone());
    child.service::<Llm>().choose(pick).await
}
