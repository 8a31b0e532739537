//! The `subagent` tool.

use harness_nest::apart;
use harness_sdk::prelude::*;
use harness_seams::agent::{Outcome, TurnStatus};
use harness_seams::subagents::{Subagents, Task};
use harness_seams::tools::{Call, Effect, Output, Status, Tool};

use crate::family::{Family, Unfinished};
use crate::{Nursery, agents, background};

pub const NAME: &str = "subagent";

/// Hand a large, self-contained task to another agent, and get its report. It has not seen this
/// conversation, so say all that it needs. Calls in one step run together.
#[derive(Deserialize, JsonSchema)]
struct Args {
    task: String,
    /// `explore` searches, `review` finds faults in a change; both only read. Default: like you.
    agent: Option<String>,
    /// Send `task` to this earlier subagent.
    id: Option<u64>,
    /// With `id`: stop it.
    #[serde(default)]
    stop: bool,
    /// Go on meanwhile; its report comes later.
    #[serde(default)]
    background: bool,
    /// Give it this conversation.
    #[serde(default)]
    fork: bool,
    /// Have it edit a copy of the repository, and return a diff.
    #[serde(default)]
    worktree: bool,
}

pub fn tool() -> Tool<Nursery> {
    Tool::new(NAME, run).effect(Effect::Delegate).subject("task").timeout_s(0)
}

async fn run(call: Call<Nursery>, args: Args) -> Result<Output> {
    let Nursery { home, families, .. } = call.config();
    let family = families.of(&call).await?;
    // Some models fill in every number with 0.
    let earlier = args.id.filter(|id| *id > 0).map(|id| id.to_string());
    if let Some(id) = &earlier
        && let Some(output) = address(&call, &family, id, &args).await?
    {
        return Ok(output);
    } else if args.stop {
        return Err(Error::new(code::INVALID, "Nothing was stopped: give `id`."));
    } else if args.task.trim().is_empty() {
        return Err(Error::new(code::INVALID, "`task` is empty.").remedy("Say what it is to do."));
    } else if args.background && !call.is_provided("inbox").await? {
        let cause = "No subagent can work in the background here, since there is no inbox.";
        return Err(Error::new(code::UNAVAILABLE, cause).remedy("Leave `background` out."));
    }
    let agent = args.agent.unwrap_or_default();
    agents::named(&call, &agent).await?;
    let id = earlier.unwrap_or_else(|| family.new_id());
    let task = Task::new(&id, args.task).agent(agent).call(call.id());
    let task = task.fork(args.fork).worktree(args.worktree);

    // It comes from the call's, so that a cancel of the turn reaches it.
    let (caller, canceller) = call.cancellable()?;
    let (steering, report) = Default::default();
    let unfinished = Unfinished { canceller, is_in_background: args.background, steering, report };
    let (report, entry) = (unfinished.report.clone(), family.enter(&id, unfinished)?);
    let (own, name) = (home.clone(), id.clone());
    let working = async move {
        let work = |cx: Context| async move {
            let outcome = cx.service::<Subagents>().run(task).await;
            let output = told(&name, outcome);
            if args.background && !cx.is_cancelled() {
                background::report(&cx, &name, &output).await?;
            }
            report.get_or_init(|| output.clone());
            drop(entry);
            Ok(output)
        };
        apart(&own, &caller, work).await
    };
    if !args.background {
        return working.await;
    }
    home.spawn(async move { working.await.map(drop) });
    let text = format!(
        "Subagent {id} has begun. Its report will come as a message. When you have nothing else to \
         do, say so, and you will be woken. If this turn is cut short, it is stopped with no report."
    );
    Ok(Output::new(text).details(json!({ "summary": format!("subagent {id} has begun") })))
}

/// Steers or stops a child that is at work. `None` if it is idle, and is to get a follow-up.
async fn address(cx: &Context, family: &Family, id: &str, args: &Args) -> Result<Option<Output>> {
    let Some(task) = family.at_work(id) else {
        return match family.known(id) {
            Some(_) => Ok(args.stop.then(|| format!("Subagent {id} had ended already.").into())),
            None => Err(Error::new(code::NOT_FOUND, format!("There is no subagent {id}."))
                .remedy("Leave `id` out to start one.")),
        };
    };
    if args.stop {
        task.canceller.cancel();
    } else if task.steering.send(cx, &args.task).await? {
        return Ok(Some(
            format!("Subagent {id} is at work, and reads that before its next step.").into(),
        ));
    }
    let mut unfinished = family.unfinished.subscribe();
    let ended = async { unfinished.wait_for(|all| !all.contains_key(id)).await.map(drop) };
    cx.unless_cancelled(ended).await??;
    let report = task.report.get().map_or("", |report| &report.text);
    Ok(args.stop.then(|| {
        format!("Subagent {id} is stopped, and nothing that it did is undone.\n{report}").into()
    }))
}

fn told(id: &str, outcome: Result<Outcome>) -> Output {
    let outcome = outcome.unwrap_or_else(|error| match error.is(code::CANCELLED) {
        true => Outcome::new(TurnStatus::Cancelled),
        false => Outcome::new(TurnStatus::Error).error(error),
    });
    let Outcome { status, answer, error, steps, denied, .. } = outcome;
    let (result, mut note) = match (status, error) {
        (TurnStatus::Completed, _) => (Status::Ok, format!("Subagent {id} is done")),
        (_, Some(error)) => (Status::Error, format!("Subagent {id} did not finish: {error}")),
        (_, None) => (Status::Interrupted, format!("Subagent {id} was interrupted")),
    };
    if !denied.is_empty() {
        note += &format!(". {} of its calls were denied", denied.len());
    }
    if steps > 0 {
        note += &format!(". To follow up, give `id` {id}");
    }
    let text =
        if answer.is_empty() { format!("[{note}.]") } else { format!("{answer}\n[{note}.]") };
    let summary = format!("subagent {id}: {steps} step{}", if steps == 1 { "" } else { "s" });
    Output::new(text).status(result).details(json!({ "summary": summary, "subagent": id }))
}
