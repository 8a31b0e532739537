//! Makes a turn's answer JSON that fits a schema, or fails the turn.

mod answer;
mod file;
mod json;
mod keywords;
mod service;
mod vet;

use std::collections::HashMap;
use std::path::PathBuf;

use harness_sdk::prelude::*;
use harness_seams::agent::{
    AgentRequest, AgentTurn, Outcome, Stopping, Turn, TurnStatus, TurnStopping,
};
use harness_seams::child::is_child;
use harness_seams::llm::Header;
use harness_seams::message::Message;
use harness_seams::prompt::Section;
use harness_seams::scope::ScopeExt;
use harness_seams::session::Session;
use harness_seams::session::events::Notice;
use harness_seams::structured::Structured;
use parking_lot::Mutex;

/// After the listeners that may want another step for reasons of their own.
const LATE: i32 = 100;
/// Around the listeners that may change the answer, or that weigh the request.
const OUTER: i32 = -100;

plugin! {
    name: "output-schema",
    config: Config,
    provides: [Structured],
    uses: [Session],
    declarative: true,
    start: start,
}

/// The form of the answer.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// A file with the JSON Schema that the answer must fit. It does not bind subagents.
    file: Option<PathBuf>,
    /// How many times in a turn the model is asked to mend its answer.
    max_repairs: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self { file: None, max_repairs: 2 }
    }
}

struct Enforcer {
    schema: Value,
    max_repairs: u32,
    /// The repairs asked for in each session's running turn.
    repairs: Mutex<HashMap<String, u32>>,
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    cx.provide::<Structured>(Arc::new(service::Checker))?;
    let Some(path) = config.file.clone() else { return Ok(()) };
    let schema = cx.blocking(move || file::load(&path)).await?;
    let instruction = service::instruction(&schema);
    let compute = cx.handler(move |cx: Context, _| {
        std::future::ready(Ok(if is_child(&cx.scope()) {
            String::new()
        } else {
            instruction.clone()
        }))
    });
    Section::new("").order(LATE).compute(compute).add(&cx, &config)?;

    let enforcer =
        Arc::new(Enforcer { schema, max_repairs: config.max_repairs, repairs: Mutex::default() });
    let (on_request, on_stop) = (enforcer.clone(), enforcer.clone());
    cx.wrap::<AgentRequest, _>(OUTER, move |cx, mut header: Header, next| {
        if !is_child(&cx.scope()) {
            header.output_schema = on_request.schema.clone();
        }
        next.run(&header)
    })?;
    cx.answer::<TurnStopping, _>(LATE, move |cx, stopping| on_stop.clone().judge(cx, stopping))?;
    cx.wrap::<AgentTurn, _>(OUTER, move |cx, turn, next| enforcer.clone().run(cx, turn, next))?;
    Ok(())
}

impl Enforcer {
    async fn run(
        self: Arc<Self>,
        cx: Context,
        turn: Turn,
        next: Next<AgentTurn>,
    ) -> Result<Outcome> {
        if is_child(&cx.scope()) {
            return next.run(&turn).await;
        }
        let _count = Count { enforcer: &self, session: cx.scope().session()?.into() };
        let mut outcome = next.run(&turn).await?;
        let text = std::mem::take(&mut outcome.answer);
        if outcome.status == TurnStatus::Completed {
            match answer::check(&self.schema, &text) {
                Ok(json) => outcome.answer = json.into(),
                Err(faults) => {
                    outcome.status = TurnStatus::Error;
                    outcome.error = Some(misfit(&faults));
                }
            }
        }
        Ok(outcome)
    }

    async fn judge(self: Arc<Self>, cx: Context, stopping: Stopping) -> Result<Option<Message>> {
        if is_child(&cx.scope()) {
            return Ok(None);
        }
        let Err(faults) = answer::check(&self.schema, &stopping.answer) else { return Ok(None) };
        let session = cx.scope().session()?.to_owned();
        let repair = *self.repairs.lock().entry(session).and_modify(|made| *made += 1).or_insert(1);
        if repair > self.max_repairs {
            return Err(misfit(&faults));
        }
        let most = self.max_repairs;
        let notice = format!("the answer does not fit the schema; repair {repair} of {most}");
        // The repair matters more than the news of it.
        let _ = cx.service::<Session>().notify(&Notice::new(notice)).await;
        let request = format!(
            "That answer does not fit the JSON Schema:\n- {}\n\
             Send the whole corrected JSON value, and nothing else.",
            faults.join("\n- ")
        );
        Ok(Some(Message::user(request).source("output-schema")))
    }
}

/// Forgets a turn's repairs, however it ends.
struct Count<'a> {
    enforcer: &'a Enforcer,
    session: String,
}

impl Drop for Count<'_> {
    fn drop(&mut self) {
        self.enforcer.repairs.lock().remove(&self.session);
    }
}

fn misfit(faults: &[String]) -> Error {
    let cause =
        format!("the answer does not fit the output schema:\n  - {}", faults.join("\n  - "));
    Error::new(code::INVALID, cause)
        .remedy("try another model or a simpler schema, or raise `output-schema.max_repairs`")
}
