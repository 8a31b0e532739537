//! Hooks before a tool. They see only calls that the policy has allowed, so they can't loosen it.

use harness_sdk::prelude::*;
use harness_seams::tools::{Execute, Output, Status, ToolUse};

use crate::Hooks;
use crate::hook::Moment;
use crate::input::Input;

pub async fn check(
    hooks: Arc<Hooks>,
    cx: Context,
    call: ToolUse,
    next: Next<Execute>,
) -> Result<Output> {
    let matching =
        Vec::from_iter(hooks.at(Moment::Before).filter(|(_, hook)| hook.matches(&cx, &call)));
    for (_, hook) in matching {
        let complaint = hooks.run(&cx, hook, &Input::before(&cx, &call)).await.complaint(hook);
        if cx.is_cancelled() {
            let text = "The turn was interrupted, and this call never ran.";
            return Ok(Output::new(text).status(Status::Interrupted));
        } else if let Some(complaint) = complaint {
            let text =
                format!("Denied: {complaint}\nNothing ran. Don't work around the user's hook.");
            return Ok(Output::new(text).status(Status::Denied));
        }
    }
    next.run(&call).await
}
