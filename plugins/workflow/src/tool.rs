//! The `workflow` tool.

use std::collections::BTreeMap;

use harness_nest::{Nest, apart, children};
use harness_sdk::prelude::*;
use harness_seams::agent::{Outcome, TurnStatus};
use harness_seams::claim::Claim;
use harness_seams::scope::ScopeExt;
use harness_seams::session::Open;
use harness_seams::tools::{Call, Effect, Output, Status, Tool};
use harness_seams::workflow::{KIND, Run, Workflows};

use crate::plan::Plan;
use crate::{Engine, file};

pub const NAME: &str = "workflow";

/// Run a YAML graph of agent, tool and shell steps. Without arguments, explains the format.
#[derive(Deserialize, JsonSchema)]
struct Args {
    file: Option<String>,
    /// A JSON object.
    inputs: Option<BTreeMap<String, Value>>,
    /// A run to go on with.
    resume: Option<String>,
}

pub fn tool() -> Tool<Engine> {
    Tool::new(NAME, run).effect(Effect::Delegate).subject("file").claims(claims).timeout_s(0)
}

fn given(argument: Option<String>) -> Option<String> {
    argument.filter(|text| !text.is_empty())
}

async fn claims(call: Call<Engine>, args: Args) -> Result<Vec<Claim>> {
    match given(args.file).filter(|name| file::stock(name).is_none()) {
        Some(path) => Ok(vec![Claim::read(&call, &path).await?]),
        None => Ok(Vec::new()),
    }
}

async fn run(call: Call<Engine>, args: Args) -> Result<Output> {
    let (mut request, resume) =
        (Run::new().inputs(args.inputs.unwrap_or_default()), given(args.resume));
    match given(args.file) {
        Some(path) => {
            request.source = file::in_workspace(&call, &path).await?;
            // So that a fault leaves no session behind, and an empty file is never read as a path.
            Plan::parse(&path, &request.source)?;
            request.file = path;
        }
        None if resume.is_none() => return Ok(include_str!("format.md").into()),
        None => {}
    }
    if let Some(id) = &resume {
        let scope = call.scope();
        let own = scope.session()?;
        if !children(&call)
            .await?
            .iter()
            .any(|child| child.id == *id && child.session == *id && child.parent == own)
        {
            return Err(Error::new(
                code::NOT_FOUND,
                format!("This session has no run `{id:.80}`."),
            )
            .remedy("Leave `resume` out."));
        }
    }
    let id = call.id().to_owned();
    let work = |cx: Context| async move {
        let nest = Nest::open(&cx, Open::new().id(resume).kind(KIND)).await?;
        let mut started = nest.announcement("", NAME)?.call(id);
        started.id.clone_from(&started.session);
        let outcome = nest
            .run(&started, |run| async move { run.service::<Workflows>().run(request).await })
            .await?;
        Ok(told(&started.id, outcome))
    };
    apart(&call.config().home, &call, work).await
}

fn told(id: &str, Outcome { status, answer, error, .. }: Outcome) -> Output {
    let (text, status) = match error {
        None if answer.is_empty() => ("[The workflow is done, with no output.]".into(), Status::Ok),
        None => (answer, Status::Ok),
        Some(error) => (
            format!(
                "{error}\n[That command is for the user. You can go on with `resume` \"{id}\"; finished steps don't run again.]"
            ),
            if status == TurnStatus::Cancelled { Status::Interrupted } else { Status::Error },
        ),
    };
    Output::new(text).status(status).details(json!({ "run": id }))
}
