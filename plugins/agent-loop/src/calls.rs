//! Runs one message's tool calls. Each gets exactly one result, in the model's order.

use harness_sdk::prelude::*;
use harness_seams::agent::{Answered, Denied};
use harness_seams::message::{Message, Part, Role, ToolCall, ToolResult};
use harness_seams::session::events::ToolFinished;
use harness_seams::session::{Append, NewEvent, Session};
use harness_seams::tools::{Output, Status};

use crate::toolbox::{Meant, Toolbox};

/// Neighbouring calls that change nothing run together; any other call runs alone.
pub async fn run(
    cx: &Context,
    tools: &Toolbox,
    message: &Message,
    parallel: usize,
    denied: &mut Vec<Denied>,
) -> Result<Vec<Answered>> {
    let session = cx.service::<Session>();
    let mut calls = Vec::new();
    for call in message.calls() {
        calls.push(tools.resolve(cx, call).await);
    }
    let batches: Vec<_> = calls
        .chunk_by(|one, next| !tools.effect(one).changes() && !tools.effect(next).changes())
        .collect();
    let mut answered = Vec::new();
    for batch in batches {
        let running: Vec<_> = batch.iter().map(|call| run_one(cx, tools, call)).collect();
        let mut outputs = futures::stream::iter(running).buffered(parallel);
        for meant @ Meant { call, .. } in batch {
            let Some(output) = outputs.try_next().await? else { break };
            if output.status == Status::Denied {
                denied.push(Denied::new(&call.id, &call.name, meant.arguments(), &output.text));
            }
            let told = Answered::new(call.clone(), output.status, output.text.clone());
            answered.push(told.effect(tools.effect(meant)).details(output.details.clone()));
            session.append(Append::new([result(call, output)?])).await?;
        }
    }
    Ok(answered)
}

/// The event that answers `call`.
pub fn result(call: &ToolCall, output: Output) -> Result<NewEvent> {
    let result = ToolResult::new(&call.id, output.text)
        .is_error(output.status != Status::Ok)
        .media(output.media);
    let finished = ToolFinished::new(&call.id, &call.name, output.status).details(output.details);
    NewEvent::of(&finished)?
        .with_message(&Message::new(Role::Tool, [Part::ToolResult(result)]).pinned(output.pinned))
}

/// What the model is told of a call that its turn did not see to an end.
pub fn interrupted(had_begun: bool) -> Output {
    let text = if had_begun {
        "The turn was interrupted during this call: outcome unknown. Check what it did before you repeat it."
    } else {
        "The turn was interrupted before this call: not started."
    };
    Output::new(text).status(Status::Interrupted)
}

/// Fails only if the log can't be written, and then the call does not run.
async fn run_one(cx: &Context, tools: &Toolbox, meant: &Meant) -> Result<Output> {
    if cx.is_cancelled() {
        return Ok(interrupted(false));
    }
    cx.service::<Session>().log(&tools.called(meant)).await?;
    Ok(match tools.snapshot.execute.call(cx, &meant.call).await {
        Ok(output) => output,
        Err(error) if error.is(code::CANCELLED) => interrupted(true),
        Err(error) => {
            Output::new(format!("Outcome unknown: {}", error.message)).status(Status::Error)
        }
    })
}
