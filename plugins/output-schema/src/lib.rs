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
    /// Also hold a turn to a schema that comes with it, as on the server.
    per_turn: bool,
    /// How many times in a turn the model is asked to mend its answer.
    max_repairs: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self { file: None, per_turn: false, max_repairs: 2 }
    }
}

struct Enforcer {
    configured: Option<Arc<Value>>,
    max_repairs: u32,
    /// Each session's running turn that has a schema.
    turns: Mutex<HashMap<String, Held>>,
}

#[derive(Clone)]
struct Held {
    schema: Arc<Value>,
    repairs: u32,
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    cx.provide::<Structured>(Arc::new(service::Checker))?;
    let configured = match config.file.clone() {
        Some(path) => Some(Arc::new(cx.blocking(move || file::load(&path)).await?)),
        None if config.per_turn => None,
        None => return Ok(()),
    };
    let enforcer =
        Arc::new(Enforcer { configured, max_repairs: config.max_repairs, turns: Mutex::default() });
    let (on_prompt, on_request, on_stop) = (enforcer.clone(), enforcer.clone(), enforcer.clone());
    let compute = cx.handler(move |cx: Context, _| {
        let instruction = on_prompt.held(&cx).map(|held| service::instruction(&held.schema));
        std::future::ready(Ok(instruction.unwrap_or_default()))
    });
    Section::new("").order(LATE).compute(compute).add(&cx, &config)?;
    cx.wrap::<AgentRequest, _>(OUTER, move |cx, mut header: Header, next| {
        if let Some(held) = on_request.held(&cx) {
            header.output_schema = Value::clone(&held.schema);
        }
        next.run(&header)
    })?;
    cx.answer::<TurnStopping, _>(LATE, move |cx, stopping| on_stop.clone().judge(cx, stopping))?;
    cx.wrap::<AgentTurn, _>(OUTER, move |cx, turn, next| enforcer.clone().run(cx, turn, next))?;
    Ok(())
}

impl Enforcer {
    fn held(&self, cx: &Context) -> Option<Held> {
        self.turns.lock().get(cx.scope().session().ok()?).cloned()
    }

    async fn run(
        self: Arc<Self>,
        cx: Context,
        turn: Turn,
        next: Next<AgentTurn>,
    ) -> Result<Outcome> {
        let own = (!turn.output_schema.is_null()).then(|| Arc::new(turn.output_schema.clone()));
        let configured = || self.configured.clone().filter(|_| !is_child(&cx.scope()));
        let Some(schema) = own.or_else(configured) else { return next.run(&turn).await };
        let holding = Holding { enforcer: &self, session: cx.scope().session()?.into() };
        self.turns
            .lock()
            .insert(holding.session.clone(), Held { schema: schema.clone(), repairs: 0 });
        let mut outcome = next.run(&turn).await?;
        let text = std::mem::take(&mut outcome.answer);
        if outcome.status == TurnStatus::Completed {
            match answer::check(&schema, &text) {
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
        let Some(held) = self.held(&cx) else { return Ok(None) };
        let Err(faults) = answer::check(&held.schema, &stopping.answer) else { return Ok(None) };
        let (repair, most) = (held.repairs + 1, self.max_repairs);
        if repair > most {
            return Err(misfit(&faults));
        }
        self.turns.lock().entry(cx.scope().session()?.into()).and_modify(|it| it.repairs = repair);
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

/// Forgets a turn, however it ends.
struct Holding<'a> {
    enforcer: &'a Enforcer,
    session: String,
}

impl Drop for Holding<'_> {
    fn drop(&mut self) {
        self.enforcer.turns.lock().remove(&self.session);
    }
}

fn misfit(faults: &[String]) -> Error {
    let cause =
        format!("the answer does not fit the output schema:\n  - {}", faults.join("\n  - "));
    Error::new(code::INVALID, cause)
        .remedy("try another model or a simpler schema, or raise `output-schema.max_repairs`")
}
