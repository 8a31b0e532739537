//! A step that waits for a person. No rule and no `--approval` mode answers for them.

use harness_sdk::prelude::*;
use harness_seams::approval::{Approval, Question};
use harness_seams::tools::{Status, ToolUse};

use crate::run::Running;
use crate::template::shown;
use crate::tool;

/// Whether the step may run. With nobody to ask, it may not.
pub async fn pass(running: &Running, cx: &Context, step: &str, question: &Value) -> Result<bool> {
    if *question == false || running.start.approved.iter().any(|approved| approved == step) {
        return Ok(true);
    }
    let reason = if *question == true {
        "the workflow asks before this step".into()
    } else {
        shown(question)
    };
    let call =
        ToolUse::new(running.call_id(step), tool::NAME, json!({ "step": step })).subject("step");
    let ticket = match cx.service::<Approval>().ask(Question::new(call, reason)).await {
        Err(error) if error.is(code::UNAVAILABLE) => None,
        answer => answer?.ticket,
    };
    let Some(ticket) = ticket else { return Ok(false) };
    ticket.execute.call(cx, &()).await?;
    ticket.resolve.call(cx, &Status::Ok).await.map(|()| true)
}
