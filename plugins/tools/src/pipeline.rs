//! The path of one call, from the model's words to a result.

use std::sync::atomic::{AtomicBool, Ordering};

use harness_sdk::prelude::*;
use harness_seams::message::ToolCall;
use harness_seams::scope::permitting;
use harness_seams::session::{Append, Session};
use harness_seams::tools::{
    Effect, Execute, Finished, Output, PostExecute, Status, ToolEntry, ToolUse,
};

use crate::{Config, arguments, permission};

/// One snapshot's tools.
pub struct Pipeline {
    pub tools: Vec<ToolEntry>,
    pub config: Arc<Config>,
}

impl Pipeline {
    pub async fn run(&self, cx: &Context, call: ToolCall) -> Output {
        let checked = arguments::find(&self.tools, &call.name)
            .and_then(|tool| Ok((tool, arguments::check(tool, call)?)));
        let (tool, mut call) = match checked {
            Ok(checked) => checked,
            Err(explanation) => return Output::new(explanation).status(Status::Invalid),
        };
        if let Some(claims) = &tool.claims {
            match claims.call(cx, &call).await {
                Ok(claims) => call.claims = claims,
                Err(error) => return failure(&error),
            }
        }
        if let Err(refusal) = self.clear(cx, &call).await {
            return refusal;
        }
        let running = async { execute(&cx.narrow(&permitting(&call.claims))?, tool, &call).await };
        let output = running.await.unwrap_or_else(|error| failure(&error));
        let finished = Finished::new(call, output);
        let inspected =
            cx.waterfall::<PostExecute, _>(&finished, async |_, finished| Ok(finished.output));
        let output = inspected.await.unwrap_or_else(|error| {
            failure(&error.context("The call ran, but a plugin that checks results failed"))
        });
        bounded(output, self.config.max_result_bytes)
    }

    /// All that must happen before the tool may run.
    async fn clear(&self, cx: &Context, call: &ToolUse) -> Result<(), Output> {
        let permitted = permission::obtain(cx, call, &self.config.guards).await;
        if cx.is_cancelled() {
            return Err(Output::new("The turn was interrupted, and this call never ran.")
                .status(Status::Interrupted));
        }
        permitted.map_err(|error| {
            let text = format!(
                "Denied: {}\nNothing ran. Find another way, or tell the user.",
                error.message
            );
            Output::new(text).status(Status::Denied)
        })?;
        if call.effect != Effect::Read {
            // After a crash, the log must show that this may have happened.
            let synced = cx.service::<Session>().append(Append::new([]).sync(true)).await;
            synced.map_err(|error| failure(&error.context("Nothing ran")))?;
        }
        Ok(())
    }
}

fn execute(cx: &Context, tool: &ToolEntry, call: &ToolUse) -> impl Future<Output = Result<Output>> {
    let approved = Arc::new((tool.run.clone(), call.clone(), AtomicBool::new(false)));
    cx.waterfall::<Execute, _>(call, move |cx, _| {
        let approved = approved.clone();
        async move {
            let (run, call, has_run) = &*approved;
            if has_run.swap(true, Ordering::Relaxed) {
                return Err(Error::new(
                    code::CONFLICT,
                    "This call has run once, and can't run again.",
                ));
            }
            match call.effect {
                // It has nothing to clean up, so it gets no grace period.
                Effect::Read => cx.unless_cancelled(run.call(&cx, call)).await?,
                _ => run.call(&cx, call).await,
            }
        }
    })
}

fn failure(error: &Error) -> Output {
    if error.is(code::CANCELLED) {
        let text = "The call was interrupted while it ran, so its outcome is unknown.";
        return Output::new(text).status(Status::Interrupted);
    }
    let place = error.place.iter().map(|place| format!("at {place}"));
    let lines: Vec<String> =
        [error.message.clone()].into_iter().chain(place).chain(error.remedy.clone()).collect();
    Output::new(lines.join("\n")).status(if error.is(code::DENIED) {
        Status::Denied
    } else {
        Status::Error
    })
}

fn bounded(mut output: Output, limit: usize) -> Output {
    let length = output.text.len();
    if length > limit {
        // The note counts too, so that a result which was cut once is not cut again.
        output.text.truncate(output.text.floor_char_boundary(limit.saturating_sub(100)));
        output.text +=
            &format!("\n[Cut: this is {} of {length} bytes. Ask for less.]", output.text.len());
    }
    output
}
