//! One step: its condition, its gate, and each of its items.

use harness_sdk::prelude::*;
use harness_seams::session::Session;
use harness_seams::workflow::{Flow, StepStatus, WorkflowStepEnd};

use crate::action::{self, Failure, Unit};
use crate::gate;
use crate::journal::is_finished;
use crate::plan::Step;
use crate::run::Running;
use crate::template::shown;

const MAX_ITEMS: usize = 10_000;

pub async fn run(running: &Running, cx: &Context, id: &str) -> Result<Flow> {
    let step = running
        .plan
        .step(id)
        .ok_or_else(|| Error::new(code::NOT_FOUND, format!("there is no step `{id}`")))?;
    if running.journal.finished(id).is_some() {
        return Ok(Flow::Done);
    } else if has_stopped(running, cx) {
        return Ok(Flow::Stop);
    }
    let session = cx.service::<Session>();
    let end = match opening(running, cx, step).await {
        Ok(Opening::Alone) => unit(running, cx, step, None).await?,
        Ok(Opening::Items(items)) => each(running, cx, step, &items).await?,
        Ok(Opening::Ended(status)) => Some(
            running.journal.end(&session, WorkflowStepEnd::new(id, status).decided(true)).await?,
        ),
        Err(error) => {
            Some(running.journal.end(&session, failed(running, cx, step, id, error.into())).await?)
        }
    };
    Ok(match end {
        Some(end) if is_finished(&end) => Flow::Done,
        Some(end) if end.status == StepStatus::Held => Flow::Held,
        _ => Flow::Stop,
    })
}

enum Opening {
    Ended(StepStatus),
    Alone,
    Items(Vec<Value>),
}

async fn opening(running: &Running, cx: &Context, step: &Step) -> Result<Opening> {
    let values = running.values(step.early_references.iter(), None);
    if let Some(condition) = &step.condition
        && !holds(&running.fill(condition, &values)?)
    {
        return Ok(Opening::Ended(StepStatus::Skipped));
    }
    let items =
        step.for_each.as_ref().map(|list| items(running.fill(list, &values)?)).transpose()?;
    if let Some(question) = &step.approve
        && !gate::pass(running, cx, &step.id.text, &running.fill(question, &values)?).await?
    {
        running.held.lock().push(step.id.text.clone());
        return Ok(Opening::Ended(StepStatus::Held));
    }
    Ok(match items {
        _ if step.action.is_none() => Opening::Ended(StepStatus::Ok),
        Some(items) => Opening::Items(items),
        None => Opening::Alone,
    })
}

/// Nor do the texts `false` and `0`, since an input or a command's output is text.
fn holds(value: &Value) -> bool {
    match value {
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        other => {
            let text = shown(other).trim().to_lowercase();
            !["", "false"].contains(&text.as_str()) && text.parse() != Ok(0.0)
        }
    }
}

/// A text is a JSON array, or has an item on each line.
fn items(list: Value) -> Result<Vec<Value>> {
    let parsed = list.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    let items = match parsed.filter(|json| json.is_array() || json.is_object()).unwrap_or(list) {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        Value::String(text) => {
            text.lines().filter(|line| !line.trim().is_empty()).map(Value::from).collect()
        }
        other => {
            return Err(Error::failed(format!(
                "`for_each` needs a list or lines, and has {:.80}",
                other.to_string()
            )));
        }
    };
    if items.len() > MAX_ITEMS {
        return Err(Error::failed(format!(
            "`for_each` has {} items, and {MAX_ITEMS} is the most",
            items.len()
        ))
        .remedy("filter the list, or group it with `| batch(N)`"));
    }
    Ok(items)
}

/// Its output is the list of its items' outputs. One that failed and was tolerated has null.
async fn each(
    running: &Running,
    cx: &Context,
    step: &Step,
    items: &[Value],
) -> Result<Option<Arc<WorkflowStepEnd>>> {
    let (session, id) = (cx.service::<Session>(), &step.id.text);
    running.journal.begin(&session, id).await?;
    let units = Vec::from_iter(items.iter().enumerate().map(|(at, item)| async move {
        Ok::<_, Error>((at, unit(running, cx, step, Some((at, item))).await?))
    }));
    let mut ends: Vec<_> = futures::stream::iter(units)
        .buffer_unordered(running.plan.max_parallel)
        .try_collect()
        .await?;
    ends.sort_by_key(|(at, _)| *at);
    let ends = Vec::from_iter(ends.into_iter().filter_map(|(_, end)| end));
    let mut end = WorkflowStepEnd::new(id, StepStatus::Ok);
    if let Some(failed) = ends.iter().find(|end| end.status == StepStatus::Failed) {
        (end.status, end.error, end.tolerated) =
            (failed.status, failed.error.clone(), failed.tolerated);
    }
    if ends.iter().filter(|end| is_finished(end)).count() == items.len() {
        let output = |end: &Arc<WorkflowStepEnd>| {
            if end.tolerated { Value::Null } else { end.output.clone() }
        };
        end.output = ends.iter().map(output).collect();
    } else if end.status == StepStatus::Ok || end.tolerated {
        (end.status, end.tolerated) = (StepStatus::Interrupted, false);
    }
    running.journal.end(&session, end).await.map(Some)
}

/// The step, or one item of it. `None` if the run stopped before there was room for it.
async fn unit(
    running: &Running,
    cx: &Context,
    step: &Step,
    item: Option<(usize, &Value)>,
) -> Result<Option<Arc<WorkflowStepEnd>>> {
    let key = item.map_or(step.id.text.clone(), |(at, _)| format!("{}[{at}]", step.id.text));
    let value = item.map(|(_, value)| value.clone()).unwrap_or_default();
    if let Some(end) = running.journal.finished(&key).filter(|end| end.item == value) {
        return Ok(Some(end));
    }
    let _place = running.room.acquire().await?;
    if has_stopped(running, cx) {
        return Ok(None);
    }
    let session = cx.service::<Session>();
    running.journal.begin(&session, &key).await?;
    let unit =
        Unit { running, step, key: &key, values: running.values(step.references.iter(), item) };
    let end = match action::perform(&unit, cx).await {
        Ok((output, exit_code)) => {
            WorkflowStepEnd::new(&key, StepStatus::Ok).output(output).exit_code(exit_code)
        }
        Err(failure) => failed(running, cx, step, &key, failure),
    };
    running.journal.end(&session, end.item(value)).await.map(Some)
}

fn failed(
    running: &Running,
    cx: &Context,
    step: &Step,
    key: &str,
    failure: Failure,
) -> WorkflowStepEnd {
    if cx.is_cancelled() {
        return WorkflowStepEnd::new(key, StepStatus::Interrupted);
    }
    // What the person refused is not for the file to tolerate.
    let tolerated = step.continue_on_error && !failure.is_final;
    let end = WorkflowStepEnd::new(key, StepStatus::Failed)
        .error(&failure.error.message)
        .tolerated(tolerated);
    if !tolerated {
        let place =
            failure.error.place.clone().unwrap_or_else(|| step.id.place.within(&running.plan.file));
        running
            .failure
            .lock()
            .get_or_insert(failure.error.context(format!("the step `{key}` failed")).at(place));
    }
    end.output(failure.output).exit_code(failure.exit_code)
}

fn has_stopped(running: &Running, cx: &Context) -> bool {
    cx.is_cancelled() || running.failure.lock().is_some()
}
