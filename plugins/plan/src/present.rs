//! The tool by which the model asks the person to approve its plan.

use harness_sdk::prelude::*;
use harness_seams::questions::{Answer, Choice, Question, is_attended};
use harness_seams::session::Session;
use harness_seams::tools::{Call, Output, Tool};

use crate::mode::{Plan, is_inherited};
use crate::tell::Told;

pub const NAME: &str = "present_plan";

const APPROVE: usize = 0;
const MAX_PLAN_BYTES: usize = 64 << 10;

/// Only in plan mode: ask the user to approve your plan.
#[derive(Deserialize, JsonSchema)]
struct Args {
    /// Markdown.
    plan: String,
}

pub fn tool() -> Tool<Plan> {
    Tool::new(NAME, present).read_only().timeout_s(0).hide(async |cx: Context, _| {
        let can_approve = is_attended(&cx).await? && !is_inherited(&cx.scope());
        Ok((!can_approve).then(|| "nobody is there to approve a plan".into()))
    })
}

async fn present(call: Call<Plan>, Args { plan }: Args) -> Result<Output> {
    let invalid = |message: &str| Err(Error::new(code::INVALID, message));
    if is_inherited(&call.scope()) {
        return invalid(
            "Only the agent that started you can present a plan. Give yours as your answer.",
        );
    } else if !call.config().is_on(&call).await? {
        return invalid("Plan mode is off, so no approval is needed.");
    } else if plan.trim().is_empty() || plan.len() > MAX_PLAN_BYTES {
        return invalid("Nothing was shown: `plan` must have some text, and at most 64 KiB.");
    }
    let choices = [
        Choice::new("Approve").detail("leave plan mode, and carry it out"),
        Choice::new("Keep planning").detail("or write what should change"),
    ];
    let question =
        Question::new("Go ahead with this plan?").detail(plan).choices(choices).open(true);
    let Answer { chosen, text: said, .. } = question.ask(&call).await?.unwrap_or_default();
    let (summary, text) = match (&chosen[..], said.trim()) {
        ([APPROVE], _) => {
            call.config().set(&call, false).await?;
            call.service::<Session>().log(&Told { on: false }).await?;
            (
                "approved",
                "The user approved the plan, and plan mode is off. Carry it out now.".into(),
            )
        }
        (_, "") => (
            "not approved",
            "The user has not approved the plan. Stop here, and wait for what they say.".into(),
        ),
        (_, said) => (
            "changes wanted",
            format!(
                "The user has not approved the plan. Revise it, and present it again. They said:\n{said}"
            ),
        ),
    };
    Ok(Output::new(text).details(json!({ "summary": summary })))
}
