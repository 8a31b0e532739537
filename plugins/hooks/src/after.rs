//! Hooks after a tool.

use harness_sdk::prelude::*;
use harness_seams::tools::{Effect, Finished, Output, PostExecute, Status};

use crate::Hooks;
use crate::hook::Moment;
use crate::input::Input;
use crate::rewritten::Seen;

pub async fn check(
    hooks: Arc<Hooks>,
    cx: Context,
    finished: Finished,
    next: Next<PostExecute>,
) -> Result<Output> {
    let call = &finished.call;
    let changes_files = matches!(call.effect, Effect::Edit | Effect::Delete);
    let has_acted = match finished.output.status {
        Status::Ok => true,
        Status::Denied | Status::Invalid => false,
        _ => !changes_files,
    };
    if has_acted {
        hooks.note_call(&cx, call);
    }
    // One that withholds must see whatever the model would.
    let matching = hooks.at(Moment::After).map(|(_, hook)| hook).filter(|hook| {
        let is_due = has_acted && !cx.is_cancelled()
            || hook.entry.withhold && finished.output.status != Status::Denied;
        is_due && hook.matches(&cx, call)
    });
    let matching = Vec::from_iter(matching);
    if matching.is_empty() {
        return next.run(&finished).await;
    }
    let mut output = finished.output.clone();
    let seen = if changes_files { Seen::of(&cx, &output).await } else { None };
    let (input, mut notes) = (Input::after(&cx, call, &output), Vec::new());
    for hook in matching {
        match hooks.run(&cx, hook, &input).await.complaint(hook) {
            Some(complaint) if hook.entry.withhold => {
                let text = format!("The call ran, but its result is withheld, since {complaint}");
                let status =
                    if output.status == Status::Ok { Status::Error } else { output.status };
                return Ok(Output::new(text).status(status));
            }
            complaint => notes.extend(complaint.map(|it| format!("[After this call, {it}]"))),
        }
    }
    if let Some(seen) = seen {
        notes.splice(..0, seen.catch_up(&cx, &mut output).await);
    }
    if !notes.is_empty() {
        let notes = notes.join("\n");
        // Front ends look for a command's ending on the last line.
        output.text = match output.details.get("exit_code") {
            Some(_) => format!("{notes}\n{}", output.text),
            None => format!("{}\n{notes}", output.text.trim_end_matches('\n')),
        };
    }
    // Last, so that other listeners judge the file as the hooks have left it.
    next.run(&Finished::new(finished.call, output)).await
}
