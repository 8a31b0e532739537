//! The loop itself.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use harness_sdk::Canceller;
use harness_sdk::prelude::*;
use harness_seams::agent::{
    AgentRequest, BLOCKED, Failed, LIMIT, Outcome, PreStep, RequestFailed, Step, Stopping, Turn,
    TurnStatus, TurnStopping,
};
use harness_seams::inbox::Kind;
use harness_seams::llm::{Header, Llm, Stop};
use harness_seams::message::Message;
use harness_seams::prompt::Prompt;
use harness_seams::session::events::{
    AssistantMessage, RequestError, StepEnd, StepStart, TurnEnd, TurnStart, UserMessage,
};
use harness_seams::session::{Append, NewEvent, Session};

use crate::epoch::Epoch;
use crate::toolbox::Toolbox;
use crate::{Config, answer, calls, repair};

/// However often listeners ask for another try, a step fails after this many.
const MAX_FAILURES: u32 = 5;

struct Running<'a> {
    cx: Context,
    config: &'a Config,
    session: Session,
    tools: Toolbox,
    header: Header,
    epoch: Epoch,
    outcome: Outcome,
}

pub async fn run(cx: Context, config: Arc<Config>, mut asked: Turn) -> Result<Outcome> {
    let (cx, canceller) = cx.cancellable()?;
    let mut turn = Running::begin(cx.clone(), &config, &mut asked).await?;
    let ended = within(&cx, &config, &canceller, turn.steps(asked.input)).await;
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
    async fn begin(cx: Context, config: &'a Config, asked: &mut Turn) -> Result<Self> {
        let route = match &asked.route {
            Some(route) => route.clone(),
            None => cx.service::<Llm>().route(()).await?,
        };
        let tools = Toolbox::open(&cx, &route).await?;
        let system = cx.service::<Prompt>().render(tools.render()).await?;
        let header = Header::new(route, system, tools.snapshot.specs.clone());

        let session = cx.service::<Session>();
        let epoch = Epoch::current(&session).await?;
        let mut past = repair::Past::read(&cx, &tools).await?;
        if asked.input.is_empty() && !past.is_owed {
            if !past.is_unfinished {
                return Err(Error::config("there is nothing to go on with").remedy("give a prompt"));
            }
            // The history ends in the model's own words, and providers refuse such a request.
            asked.input.push(Message::user("Go on from where you stopped.").source(cx.row()));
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
                input.push(credited(more));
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
        let step = Step::new(number).messages(input.clone());
        let step = self.cx.waterfall::<PreStep, _>(&step, async |_, step| Ok(step)).await?;
        if let Some(reason) = step.blocked {
            return Err(Error::new(BLOCKED, reason));
        }
        let said = step.messages.into_iter().map(|message| {
            let mut message = if input.contains(&message) { message } else { credited(message) };
            let stamp = Kind::of(&message.opaque).is_some().then(|| message.opaque.take());
            NewEvent::of(&UserMessage::new())?
                .data(stamp.unwrap_or_default())
                .with_message(&message)
        });
        self.session.append(Append::new(said.collect::<Result<Vec<_>>>()?)).await?;

        self.outcome.answer.clear();
        let (message, logged) = self.request().await?;
        self.outcome.steps = number;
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

    async fn request(&mut self) -> Result<(Message, AssistantMessage)> {
        let mut failures = 0;
        loop {
            let header = self
                .cx
                .waterfall::<AgentRequest, _>(&self.header, async |_, header| Ok(header))
                .await?;
            let request = self.epoch.request(&self.session, header).await?;
            let header = request.header.clone();
            let error = match answer::receive(&self.cx, request).await {
                Err(error) if !self.cx.is_cancelled() => error,
                received => return received,
            };
            failures += 1;
            self.session.log(&RequestError::new(error.clone())).await?;
            let failed = Failed::new(header, error, failures);
            if failures == MAX_FAILURES
                || self.cx.serial::<RequestFailed>(&failed).await? != Some(true)
            {
                return Err(failed.error);
            }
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

/// Marks a listener's message, so that it is never taken for the person's.
fn credited(message: Message) -> Message {
    let is_credited =
        !message.source.is_empty() || Kind::of(&message.opaque) == Some(Kind::Steering);
    if is_credited { message } else { message.source("plugin") }
}
