//! A whole run: from the check of its file to its output.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use harness_sdk::prelude::*;
use harness_seams::agent::{LIMIT, Outcome, TurnStatus};
use harness_seams::approval::Approval;
use harness_seams::child::is_child;
use harness_seams::scope::{ScopeExt, TOOLS};
use harness_seams::session::events::Notice;
use harness_seams::session::{Append, NewEvent, Session};
use harness_seams::tools::{Snapshot, Tools};
use harness_seams::workflow::{Node, Run, Scheduler, WorkflowEnd, WorkflowStart};
use minijinja::value::Serde;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::fault::choose;
use crate::journal::Journal;
use crate::plan::Plan;
use crate::template::{Reference, Template, identifier, shown};
use crate::{Engine, file, inputs, tool, vet};

pub struct Running {
    pub home: Context,
    pub plan: Plan,
    pub start: WorkflowStart,
    pub journal: Journal,
    pub tools: Snapshot,
    pub room: Semaphore,
    /// The first failure, after which no step begins.
    pub failure: Mutex<Option<Error>>,
    /// The gates that were not approved.
    pub held: Mutex<Vec<String>>,
    calls: AtomicU64,
}

/// Forgets a run, even one that is dropped.
struct Entered<'a>(&'a Engine, String);

pub async fn run(engine: &Engine, cx: &Context, request: Run) -> Result<Outcome> {
    let (session, id) = (cx.service::<Session>(), cx.scope().session()?.to_owned());
    let mut journal = Journal::read(&session).await?;
    let (plan, start) = prepare(cx, &journal, request).await?;
    let is_resumed = journal.start.is_some();
    journal.restart(start.clone());
    let running = Arc::new(Running::new(&engine.home, cx, plan, start, journal).await?);
    vet::vet(cx, &running.plan, &running.tools).await?;
    if !Arc::ptr_eq(engine.runs.lock().entry(id.clone()).or_insert(running.clone()), &running) {
        return Err(Error::new(code::CONFLICT, format!("run {id} is under way already")));
    }
    let _entered = Entered(engine, id.clone());
    if is_resumed && cx.is_provided("approval").await? {
        cx.service::<Approval>().recover(0).await?;
    }
    session.append(Append::new([NewEvent::of(&running.start)?]).sync(true)).await?;
    session.notify(&Notice::new(format!("run {id}"))).await?;

    let nodes = running.plan.steps.iter().map(|step| {
        let needs = step.needs.iter().filter_map(|need| running.plan.step(&need.text));
        Node::new(&step.id.text, Vec::from_iter(needs.map(|need| need.id.text.clone())))
    });
    let scheduled =
        without_itself(cx, &running.tools)?.service::<Scheduler>().run(nodes.collect()).await;
    let outcome = match scheduled.and_then(|()| running.output(cx)) {
        Ok(output) => Outcome::new(TurnStatus::Completed).answer(shown(&output)),
        Err(error) => stopped(cx, &running, &id, error),
    };
    let end = WorkflowEnd::new(outcome.status).error(outcome.error.clone());
    session.append(Append::new([NewEvent::of(&end)?]).sync(true)).await?;
    Ok(outcome)
}

async fn prepare(cx: &Context, journal: &Journal, request: Run) -> Result<(Plan, WorkflowStart)> {
    let Run { file, source, mut inputs, approved, .. } = request;
    if journal.start.is_some() && journal.workspace != cx.scope().workspace()? {
        return Err(Error::config("this run began in another workspace")
            .at(&journal.workspace)
            .remedy("resume it there, as with `-C`"));
    }
    let (file, source) = match &journal.start {
        _ if !source.is_empty() => (file, source),
        _ if !file.is_empty() => (file.clone(), file::local(cx, &file).await?),
        Some(earlier) => (earlier.file.clone(), earlier.source.clone()),
        None => {
            return Err(Error::config("this session is not a workflow's run")
                .remedy("`harness workflow list` shows the runs"));
        }
    };
    let plan = Plan::parse(&file, &source)?;
    let earlier =
        journal.start.iter().flat_map(|start| &start.inputs).filter(|(_, value)| !value.is_null());
    for (name, value) in
        earlier.filter(|(name, _)| plan.inputs.iter().any(|input| input.name == **name))
    {
        inputs.entry(name.clone()).or_insert_with(|| value.clone());
    }
    let gates =
        plan.steps.iter().filter(|step| step.approve.is_some()).map(|step| step.id.text.as_str());
    if let Some(name) = approved.iter().find(|name| !gates.clone().any(|gate| gate == *name)) {
        return Err(Error::config(format!("`{name:.80}` is no step with a gate"))
            .at(&file)
            .remedy(choose(name, gates)));
    }
    let start =
        WorkflowStart::new(file, source, inputs::complete(&plan, inputs)?).approved(approved);
    Ok((plan, start))
}

/// A workflow that a tool started can start no other, so none can start itself for ever.
fn without_itself(cx: &Context, tools: &Snapshot) -> Result<Context> {
    let scope = cx.scope();
    if !is_child(&scope) {
        return Ok(cx.clone());
    }
    let all = tools.tools.iter().map(|tool| tool.name.clone());
    let mut granted = scope.grants.get(TOOLS).cloned().unwrap_or_else(|| all.collect());
    granted.retain(|name| name != tool::NAME);
    cx.narrow(&Scope::default().grant(TOOLS, granted))
}

fn stopped(cx: &Context, running: &Running, id: &str, error: Error) -> Outcome {
    let (status, error) = match error.code.as_str() {
        _ if cx.is_cancelled() => {
            (TurnStatus::Cancelled, Error::new(code::CANCELLED, "interrupted"))
        }
        LIMIT => (TurnStatus::Limit, error),
        code::CONFIG => (TurnStatus::Error, error),
        _ => (TurnStatus::Error, error.recode(code::FAILED)),
    };
    let approvals =
        String::from_iter(running.held.lock().iter().map(|step| format!(" --approve {step}")));
    let before = error.remedy.as_ref().map(|remedy| format!("{remedy}\n  ")).unwrap_or_default();
    let remedy = format!("{before}to go on, run: harness workflow resume {id}{approvals}");
    Outcome::new(status).error(error.remedy(remedy))
}

impl Running {
    async fn new(
        home: &Context,
        cx: &Context,
        plan: Plan,
        start: WorkflowStart,
        journal: Journal,
    ) -> Result<Self> {
        let (tools, room) =
            (cx.service::<Tools>().snapshot(()).await?, Semaphore::new(plan.max_parallel));
        // No earlier process can have made more calls than the log has events.
        let calls = cx.service::<Session>().history(()).await?.seq.into();
        let (failure, held) = Default::default();
        Ok(Self { home: home.clone(), plan, start, journal, tools, room, failure, held, calls })
    }

    /// For a step of a run that another process began.
    pub async fn join(home: &Context, cx: &Context) -> Result<Self> {
        let journal = Journal::read(&cx.service()).await?;
        let start = journal
            .start
            .clone()
            .ok_or_else(|| Error::new(code::NOT_FOUND, "no workflow runs in this session"))?;
        Self::new(home, cx, Plan::parse(&start.file, &start.source)?, start, journal).await
    }

    /// An id that no other call of this run has.
    pub fn call_id(&self, step: &str) -> String {
        format!("{step}#{}", self.calls.fetch_add(1, Ordering::Relaxed) + 1)
    }

    /// What these references read. `item` is the index and the value.
    pub fn values<'a>(
        &self,
        references: impl Iterator<Item = &'a Reference>,
        item: Option<(usize, &Value)>,
    ) -> minijinja::Value {
        let names = references.filter_map(|it| it.path.strip_prefix("steps.")?.split('.').next());
        let steps = names.filter_map(|name| {
            let end = self.journal.finished(name)?;
            let fields = json!({ "output": end.output, "status": end.status, "exit_code": end.exit_code, "error": end.error });
            Some((name, fields))
        });
        let inputs = self.start.inputs.iter().map(|(name, value)| (identifier(name), value));
        let mut values =
            json!({ "steps": BTreeMap::from_iter(steps), "inputs": BTreeMap::from_iter(inputs) });
        if let Some((index, item)) = item {
            (values["index"], values["item"]) = (index.into(), item.clone());
        }
        Serde(values).into()
    }

    pub fn fill(&self, template: &Template, values: &minijinja::Value) -> Result<Value> {
        template.fill(values, &self.plan.file)
    }

    /// Unless the workflow says otherwise, that of the last step which ran, and after which none did.
    fn output(&self, cx: &Context) -> Result<Value> {
        self.failure.lock().clone().map_or(Ok(()), Err)?;
        if let Some(gate) = self.held.lock().first() {
            return Err(Error::new(
                LIMIT,
                format!("stopped at the gate of `{gate}`, which was not approved"),
            ));
        }
        let mut ran = Vec::new();
        for step in &self.plan.steps {
            let unfinished =
                || Error::failed(format!("the step `{}` did not finish", step.id.text));
            let end = self
                .journal
                .finished(&step.id.text)
                .filter(|_| !cx.is_cancelled())
                .ok_or_else(unfinished)?;
            ran.extend((!end.decided).then_some((step, end)));
        }
        let earlier = self.plan.before(ran.iter().map(|(step, _)| *step));
        let last = ran
            .into_iter()
            .rfind(|(step, _)| !earlier.contains(step.id.text.as_str()))
            .map(|(_, end)| end);
        match &self.plan.output {
            Some(output) => {
                self.fill(output, &self.values(self.plan.output_references.iter(), None))
            }
            None => Ok(last.map(|end| end.output.clone()).unwrap_or_default()),
        }
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        self.0.runs.lock().remove(&self.1);
    }
}
