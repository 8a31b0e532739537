//! The loop itself.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use harness_sdk::Canceller;
use harness_sdk::prelude::*;
use harness_seams::agent::{
    AgentRequest, Outcome, PreStep, Step, Stopping, TurnStatus, TurnStopping,
};
use harness_seams::llm::{Header, Llm, Request, Stop};
use harness_seams::message::Message;
use harness_seams::prompt::{Prompt, Render};
use harness_seams::session::events::{
    AssistantMessage, StepEnd, StepStart, TurnEnd, TurnStart, UserMessage,
};
use harness_seams::session::{Append, NewEvent, Session};
use harness_seams::tools::{Snapshot, Tools};

use crate::epoch::Epoch;
use crate::{Config, answer, calls, repair};

/// Inside the loop every early end is an error; these two codes say that it was no failure.
const LIMIT: &str = "limit";
const BLOCKED: &str = "blocked";

struct Running<'a> {
    cx: Context,
    config: &'a Config,
    session: Session,
    tools: Snapshot,
    header: Header,
    epoch: Epoch,
    outcome: Outcome,
}

pub async fn run(cx: &Context, config: &Config, input: Vec<Message>) -> Result<Outcome> {
    let (cx, canceller) = cx.cancellable()?;
    let mut turn = Running::begin(cx.clone(), config, input.is_empty()).await?;
    let ended = within(&cx, config, &canceller, turn.steps(input)).await;
    Ok(turn.end(ended).await)
}

/// At the time limit the turn is cancelled, not dropped, so that every call gets its result.
async fn within(
    cx: &Context,
    config: &Config,
    canceller: &Canceller,
    steps: impl Future<Output = Result<()>>,
) -> Result<()> {
    let Some(seconds) = config.timeout_s else { return steps.await };
    match select(pin!(steps), cx.sleep(Duration::from_secs(seconds.get()))).await {
        Either::Left((ended, _)) => ended,
        Either::Right((_, steps)) => {
            canceller.cancel();
            let limit = Error::new(LIMIT, format!("stopped at the time limit of {seconds} s"));
            steps.await.map_err(|_| limit.remedy("`--timeout` sets it"))
        }
    }
}

impl<'a> Running<'a> {
    /// Whatever can be wrong with the config shows here, before anything is logged.
    async fn begin(cx: Context, config: &'a Config, has_no_input: bool) -> Result<Self> {
        let route = cx.service::<Llm>().route(()).await?;
        let tools = cx.service::<Tools>().snapshot(()).await?;
        let names: Vec<String> = tools.tools.iter().map(|tool| tool.name.clone()).collect();
        let system = cx.service::<Prompt>().render(Render::new().tools(names)).await?;
        let header = Header::new(route, system, tools.specs.clone());

        let session = cx.service::<Session>();
        let epoch = Epoch::current(&session).await?;
        let mut past = repair::Past::read(&session).await?;
        if has_no_input && !past.is_owed {
            return Err(Error::config("there is nothing to go on with").remedy("give a prompt"));
        }
        past.repairs.push(NewEvent::of(&TurnStart::new(past.turns + 1))?);
        session.append(Append::new(past.repairs).expected(past.seq)).await?;
        let outcome = Outcome::new(TurnStatus::Completed);
        Ok(Self { cx, config, session, tools, header, epoch, outcome })
    }

    async fn steps(&mut self, mut input: Vec<Message>) -> Result<()> {
        let max_steps = self.config.max_steps.get();
        for step in 1..=max_steps {
            self.session.log(&StepStart::new(step)).await?;
            let called_tools = self.step(step, std::mem::take(&mut input)).await;
            let closed = self.session.log(&StepEnd::new(step)).await;
            if !called_tools.and_then(|called| closed.map(|_| called))? {
                let stopping = Stopping::new(step, &self.outcome.answer);
                let Some(more) = self.cx.serial::<TurnStopping>(&stopping).await? else {
                    return Ok(());
                };
                input.push(more);
            }
            if self.cx.is_cancelled() {
                return Err(Error::cancelled());
            }
        }
        Err(Error::new(LIMIT, format!("stopped at the step limit of {max_steps}"))
            .remedy("`--max-steps` sets it"))
    }

    /// Whether the model called tools, and so is owed another step.
    async fn step(&mut self, number: u32, input: Vec<Message>) -> Result<bool> {
        let step = Step::new(number).messages(input);
        let step = self.cx.waterfall::<PreStep, _>(&step, async |_, step| Ok(step)).await?;
        if let Some(reason) = step.blocked {
            return Err(Error::new(BLOCKED, reason));
        }
        let said = step
            .messages
            .iter()
            .map(|message| NewEvent::of(&UserMessage::new())?.with_message(message));
        self.session.append(Append::new(said.collect::<Result<Vec<_>>>()?)).await?;

        let header = self
            .cx
            .waterfall::<AgentRequest, _>(&self.header, async |_, header| Ok(header))
            .await?;
        let header = self.epoch.enter(&self.session, header).await?;
        let request = Request::new(header, self.session.history(()).await?.messages);
        self.outcome.steps = number;
        self.outcome.answer.clear();
        let (message, logged) = answer::receive(&self.cx, request).await?;
        self.session.append(Append::new([NewEvent::of(&logged)?.with_message(&message)?])).await?;
        let AssistantMessage { stop, usage, .. } = logged;
        self.outcome.usage += usage.unwrap_or_default();

        if message.calls().next().is_some() {
            let parallel = self.config.max_parallel.get() as usize;
            calls::run(&self.cx, &self.tools, &message, parallel, &mut self.outcome.denied).await?;
            return Ok(true);
        }
        self.outcome.answer = message.text();
        match stop {
            None => Err(Error::cancelled()),
            Some(Stop::Length) => {
                Err(Error::new(LIMIT, "the answer was cut off at the model's output limit"))
            }
            Some(Stop::Refusal) => {
                Err(Error::new(BLOCKED, "the model, or its provider's filter, declined to answer"))
            }
            Some(_) => Ok(false),
        }
    }

    async fn end(mut self, ended: Result<()>) -> Outcome {
        if let Err(error) = ended {
            self.outcome.status = match error.code.as_str() {
                LIMIT => TurnStatus::Limit,
                BLOCKED => TurnStatus::Blocked,
                _ if self.cx.is_cancelled() => TurnStatus::Cancelled,
                _ => TurnStatus::Error,
            };
            self.outcome.error = (self.outcome.status != TurnStatus::Cancelled).then_some(error);
        }
        let Outcome { status, usage, error, .. } = self.outcome.clone();
        let end = TurnEnd::new(status).usage(usage).error(error);
        let logged =
            async { self.session.append(Append::new([NewEvent::of(&end)?]).sync(true)).await };
        if let Err(error) = logged.await
            && status != TurnStatus::Error
        {
            (self.outcome.status, self.outcome.error) = (TurnStatus::Error, Some(error));
        }
        self.outcome
    }
}
