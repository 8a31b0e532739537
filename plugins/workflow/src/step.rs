//! One step: its condition, its gate, and each of its items.

use harness_sdk::prelude::*;
use harness_seams::session::Session;
use harness_seams::workflow::{Flow, StepStatus, WorkflowStepEnd};

use crate::action::{self, Failure, Unit};
use crate::journal::is_finished;
use crate::plan::Step;
use crate::run::Running;
use crate::template::shown;
use crate::{gate, unknown};

const MAX_ITEMS: usize = 10_000;

pub async fn run(running: &Running, cx: &Context, id: &str) -> Result<Flow> {
    let step = find(running, id)?;
    if let Some(flow) = settled(running, cx, id) {
        return Ok(flow);
    }
    let opening = async {
        let Some(Opening { items, question }) = opening(running, step)? else {
            return Ok(Course::Ended(StepStatus::Skipped));
        };
        let is_passed = match question {
            Some(question) => gate::ask(running, cx, id, question).await?,
            None => true,
        };
        Ok(course(step, items, is_passed))
    };
    Ok(flow(match opening.await {
        Ok(Course::Items(items)) => Some(each(running, cx, step, &items).await?),
        course => whole(running, cx, step, course).await?,
    }))
}

pub fn find<'a>(running: &'a Running, id: &str) -> Result<&'a Step> {
    running
        .plan
        .step(id)
        .ok_or_else(|| Error::new(code::NOT_FOUND, format!("there is no step `{id}`")))
}

/// What follows a step that need not, or may not, begin.
pub fn settled(running: &Running, cx: &Context, id: &str) -> Option<Flow> {
    running
        .journal
        .finished(id)
        .map(|_| Flow::Done)
        .or_else(|| has_stopped(running, cx).then_some(Flow::Stop))
}

pub fn flow(end: Option<Arc<WorkflowStepEnd>>) -> Flow {
    match end {
        Some(end) if is_finished(&end) => Flow::Done,
        Some(end) if end.status == StepStatus::Held => Flow::Held,
        _ => Flow::Stop,
    }
}

pub struct Opening {
    pub items: Option<Vec<Value>>,
    /// What its gate asks, unless that is approved already.
    pub question: Option<String>,
}

pub enum Course {
    Ended(StepStatus),
    Alone,
    Items(Vec<Value>),
}

/// `None` if its condition does not hold.
pub fn opening(running: &Running, step: &Step) -> Result<Option<Opening>> {
    let values = running.values(step.early_references.iter(), None);
    if let Some(condition) = &step.condition
        && !holds(&running.fill(condition, &values)?)
    {
        return Ok(None);
    }
    let items =
        step.for_each.as_ref().map(|list| items(running.fill(list, &values)?)).transpose()?;
    let question =
        step.approve.as_ref().map(|question| running.fill(question, &values)).transpose()?;
    let question = question.and_then(|question| gate::question(running, &step.id.text, &question));
    Ok(Some(Opening { items, question }))
}

pub fn course(step: &Step, items: Option<Vec<Value>>, is_passed: bool) -> Course {
    match items {
        _ if !is_passed => Course::Ended(StepStatus::Held),
        _ if step.action.is_none() => Course::Ended(StepStatus::Ok),
        Some(items) => Course::Items(items),
        None => Course::Alone,
    }
}

/// A step that has no items.
pub async fn whole(
    running: &Running,
    cx: &Context,
    step: &Step,
    course: Result<Course>,
) -> Result<Option<Arc<WorkflowStepEnd>>> {
    let end = match course {
        Ok(Course::Ended(status)) => WorkflowStepEnd::new(&step.id.text, status).decided(true),
        Ok(_) => return unit(running, cx, step, None).await,
        Err(error) => failed(running, cx, step, &step.id.text, error.into()),
    };
    running.journal.end(&cx.service(), end).await.map(Some)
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
    let parsed = list.as_str().and_then(|text| harness_schema::parse_exactly::<Value>(text).ok());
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

async fn each(
    running: &Running,
    cx: &Context,
    step: &Step,
    items: &[Value],
) -> Result<Arc<WorkflowStepEnd>> {
    running.journal.begin(&cx.service(), &step.id.text).await?;
    let units =
        Vec::from_iter(items.iter().enumerate().map(|item| unit(running, cx, step, Some(item))));
    futures::stream::iter(units)
        .buffer_unordered(running.plan.max_parallel)
        .try_collect::<Vec<_>>()
        .await?;
    gather(running, cx, step, items).await
}

pub fn key(step: &Step, item: Option<usize>) -> String {
    item.map_or(step.id.text.clone(), |at| format!("{}[{at}]", step.id.text))
}

/// Its output is the list of its items' outputs. One that failed and was tolerated has null.
pub async fn gather(
    running: &Running,
    cx: &Context,
    step: &Step,
    items: &[Value],
) -> Result<Arc<WorkflowStepEnd>> {
    let (session, id) = (cx.service::<Session>(), &step.id.text);
    let ended = |(at, item): (usize, &Value)| {
        running.journal.last_end(&key(step, Some(at))).filter(|end| end.item == *item)
    };
    let ends = Vec::from_iter(items.iter().enumerate().filter_map(ended));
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
    running.journal.end(&session, end).await
}

/// The step, or one item of it. `None` if the run stopped before there was room for it.
pub async fn unit(
    running: &Running,
    cx: &Context,
    step: &Step,
    item: Option<(usize, &Value)>,
) -> Result<Option<Arc<WorkflowStepEnd>>> {
    let key = key(step, item.map(|(at, _)| at));
    let value = item.map(|(_, value)| value.clone()).unwrap_or_default();
    if let Some(end) = running.journal.finished(&key).filter(|end| end.item == value) {
        return Ok(Some(end));
    }
    let _place = running.room.acquire().await?;
    if has_stopped(running, cx) {
        return Ok(None);
    }
    let session = cx.service::<Session>();
    let unknown = unknown::outcome(running, &session, step, &key).await?;
    let is_again = running.journal.begin(&session, &key).await?;
    let unit = Unit {
        running,
        step,
        key: &key,
        is_again,
        values: running.values(step.references.iter(), item),
    };
    let done = match unknown {
        Some(error) => Err(error.into()),
        None => action::perform(&unit, cx).await,
    };
    let end = match done {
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
    let place =
        failure.error.place.clone().unwrap_or_else(|| step.id.place.within(&running.plan.file));
    let cause =
        (!tolerated).then(|| failure.error.context(format!("the step `{key}` failed")).at(place));
    end.cause(cause).output(failure.output).exit_code(failure.exit_code)
}

fn has_stopped(running: &Running, cx: &Context) -> bool {
    cx.is_cancelled() || running.journal.state().since_start.failure.is_some()
}
