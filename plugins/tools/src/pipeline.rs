//! The path of one call, from the model's words to a result.

use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::{OptionFuture, join};
use harness_sdk::prelude::*;
use harness_seams::approval::{LINEAGE, lineage};
use harness_seams::message::ToolCall;
use harness_seams::scope::permitting;
use harness_seams::session::{Append, Session};
use harness_seams::tools::{Effect, Execute, Finished, Output, PostExecute, Status, ToolUse};

use crate::catalog::Registered;
use crate::deadline::Deadlines;
use crate::permission::{Checks, Cleared};
use crate::roster::Roster;
use crate::{Config, arguments, without_permits};

/// One snapshot's tools.
pub struct Pipeline {
    pub roster: Roster,
    pub config: Arc<Config>,
    pub deadlines: Arc<Deadlines>,
}

impl Pipeline {
    pub async fn run(&self, cx: &Context, call: ToolCall) -> Result<Output> {
        let (scope, name, began) = (cx.scope(), call.name.clone(), std::time::Instant::now());
        let output = self.check_and_run(&without_permits(cx, &scope)?, scope, call).await;
        tracing::info!("{name:.64}: {:?} after {:.1?}", output.status, began.elapsed());
        Ok(bounded(output, self.config.max_result_bytes))
    }

    async fn check_and_run(&self, cx: &Context, scope: Arc<Scope>, call: ToolCall) -> Output {
        let invalid = |explanation| Output::new(explanation).status(Status::Invalid);
        let (registered, call) = match self.roster.find(call) {
            Ok(found) => found,
            Err(miss) => return invalid(self.roster.explain(&scope, miss)),
        };
        let tool = &registered.tool;
        if !registered.is_offered() {
            let cause = format!("`{}` is not offered in this turn", call.name);
            return refusal(&Error::new(code::DENIED, cause));
        }
        // The snapshot may have been taken in a wider scope.
        if !tool.is_granted(&scope) {
            return refusal(&Error::new(code::DENIED, "this scope is not granted the tool"));
        }
        let call = match arguments::check(tool, call) {
            Ok(call) => call,
            // The model may never have seen them.
            Err(explanation) if registered.is_deferred() => {
                return invalid(format!(
                    "{explanation}\nParameters: {}",
                    tool.described.schema().shown
                ));
            }
            Err(explanation) => return invalid(explanation),
        };
        let lineage = lineage(&scope);
        let checks = Checks::new(cx.clone(), scope, self.config.clone());
        // The disk works meanwhile. `announce` waits for whatever is logged later, and reports a failure.
        let syncing = OptionFuture::from((call.effect != Effect::Read).then(|| sync(cx)));
        let cleared = match join(syncing, checks.clear(call, tool)).await.1 {
            Ok(cleared) => cleared,
            Err(_) if cx.is_cancelled() => return never_ran(),
            Err(error) if error.is(code::DENIED) => return refusal(&error),
            Err(error) => return failure(&error),
        };
        let output = match announce(cx, &cleared).await {
            Ok(()) => {
                let (call, limit) =
                    (&cleared.call, tool.timeout_s.unwrap_or(self.config.timeout_s));
                let work = async |cx| execute(&cx, registered, call, lineage).await;
                let ran = self.deadlines.run(cx.clone(), call, limit, work).await;
                inspect(cx, call, ran.map_err(admit_doubt)).await
            }
            Err(output) => output,
        };
        if let Some(ticket) = cleared.ticket {
            // The result must not be lost to this. If the log has failed, the loop finds that next.
            let _ = ticket.resolve.call(cx, &output.status).await;
        }
        output
    }
}

/// After a crash, the log must show that the call may have happened.
async fn announce(cx: &Context, Cleared { call, ticket }: &Cleared) -> Result<(), Output> {
    if cx.is_cancelled() {
        return Err(never_ran());
    }
    let unlogged = |error: Error| failure(&error.context("Nothing ran"));
    if let Some(ticket) = ticket {
        ticket.execute.call(cx, &()).await.map_err(unlogged)?;
    }
    if call.effect != Effect::Read {
        sync(cx).await.map_err(unlogged)?;
    }
    Ok(())
}

async fn sync(cx: &Context) -> Result<()> {
    cx.service::<Session>().append(Append::new([]).sync(true)).await.map(drop)
}

async fn inspect(cx: &Context, call: &ToolUse, ran: Result<Output>) -> Output {
    let finished = Finished::new(call.clone(), ran.unwrap_or_else(|error| failure(&error)));
    let inspected =
        cx.waterfall::<PostExecute, _>(&finished, async |_, finished| Ok(finished.output));
    inspected.await.unwrap_or_else(|error| {
        failure(&error.context("The call ran, but a plugin that checks results failed"))
    })
}

fn execute(
    cx: &Context,
    Registered { tool, run, .. }: &Registered,
    call: &ToolUse,
    lineage: String,
) -> impl Future<Output = Result<Output>> {
    let own = permitting(&call.claims).label(LINEAGE, lineage);
    let mut given = call.clone();
    given.name.clone_from(&tool.described.own_name);
    let approved = Arc::new((run.clone(), given, own, AtomicBool::new(false)));
    cx.waterfall::<Execute, _>(call, move |cx, _| {
        let approved = approved.clone();
        async move {
            let (run, call, own, has_run) = &*approved;
            if has_run.swap(true, Ordering::Relaxed) {
                return Err(Error::new(
                    code::CONFLICT,
                    "This call has run once, and can't run again.",
                ));
            }
            // Here, so that the listeners neither hold the permits nor choose them.
            let cx = cx.narrow(own)?;
            match call.effect {
                // It has nothing to clean up, so it gets no grace period.
                Effect::Read => cx.unless_cancelled(run.call(&cx, call)).await?,
                _ => run.call(&cx, call).await,
            }
        }
    })
}

/// The model must not take a lost call for one that did nothing.
fn admit_doubt(error: Error) -> Error {
    let is_unsaid =
        error.is(code::UNKNOWN_OUTCOME) && !error.message.to_lowercase().contains("outcome");
    if is_unsaid { error.context("The call was cut off, outcome unknown") } else { error }
}

fn never_ran() -> Output {
    Output::new("The turn was interrupted, and this call never ran.").status(Status::Interrupted)
}

fn refusal(error: &Error) -> Output {
    let text = format!("Denied: {}\nNothing ran. Find another way, or tell the user.", told(error));
    Output::new(text).status(Status::Denied)
}

fn failure(error: &Error) -> Output {
    if error.is(code::CANCELLED) {
        let text = "The call was interrupted while it ran, so its outcome is unknown.";
        return Output::new(text).status(Status::Interrupted);
    }
    let status = if error.is(code::DENIED) { Status::Denied } else { Status::Error };
    Output::new(told(error)).status(status)
}

/// Cause, place and remedy, a line each.
fn told(error: &Error) -> String {
    let place = error.place.iter().map(|place| format!("at {place}"));
    let lines: Vec<String> =
        [error.message.clone()].into_iter().chain(place).chain(error.remedy.clone()).collect();
    lines.join("\n")
}

fn bounded(mut output: Output, limit: usize) -> Output {
    let length = output.text.len();
    if length > limit {
        if output.details.is_null() || output.details.is_object() {
            output.details["cut"] = true.into();
        }
        // The note counts too, so that a result which was cut once is not cut again.
        output.text.truncate(output.text.floor_char_boundary(limit.saturating_sub(100)));
        output.text +=
            &format!("\n[Cut: this is {} of {length} bytes. Ask for less.]", output.text.len());
    }
    output
}
