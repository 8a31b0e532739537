//! Makes one stream of several tries at a request.

use harness_sdk::futures::stream;
use harness_sdk::prelude::*;
use harness_seams::llm::error::TRUNCATED;
use harness_seams::llm::{Completion, Event};

/// Says whether a failed request is sent again, and where.
pub(crate) trait Policy: Send + Sync + 'static {
    /// What is to happen between two tries.
    type Plan: Send + Sync;

    /// Makes one try.
    fn send(&self, cx: &Context) -> impl Future<Output = Result<Stream<Event>>> + Send;
    /// An error gives up. `had_begun` tells whether the failed try gave any event.
    fn judge(&mut self, error: Error, had_begun: bool) -> Result<Self::Plan>;
    /// Carries the plan out.
    fn prepare(&self, cx: &Context, plan: Self::Plan) -> impl Future<Output = Result<()>> + Send;
    /// May add to the answer.
    fn finish(&self, answer: Completion) -> Completion {
        answer
    }
}

struct Relay<P: Policy> {
    cx: Context,
    policy: P,
    /// Whether the reader holds events of the present try.
    has_begun: bool,
}

enum State<Plan> {
    Reading(Stream<Event>),
    Between(Plan),
}

/// Fails only if no try got as far as a stream.
pub(crate) async fn run<P: Policy>(cx: Context, policy: P) -> Result<Stream<Event>> {
    let mut relay = Relay { cx: cx.clone(), policy, has_begun: false };
    let first = State::Reading(relay.open(None).await?);
    Ok(cx.stream(stream::try_unfold((relay, Some(first)), |(mut relay, state)| async move {
        let Some(state) = state else { return Ok(None) };
        let (event, state) = relay.advance(state).await?;
        Ok(Some((event, (relay, state))))
    })))
}

impl<P: Policy> Relay<P> {
    async fn open(&mut self, mut plan: Option<P::Plan>) -> Result<Stream<Event>> {
        loop {
            if let Some(plan) = plan {
                self.policy.prepare(&self.cx, plan).await?;
            }
            match self.policy.send(&self.cx).await {
                Ok(events) => return Ok(events),
                Err(error) => plan = Some(self.judge(error)?),
            }
        }
    }

    /// The next event, and the state after it unless it is the last.
    async fn advance(
        &mut self,
        mut state: State<P::Plan>,
    ) -> Result<(Event, Option<State<P::Plan>>)> {
        loop {
            let mut events = match state {
                State::Reading(events) => events,
                State::Between(plan) => self.open(Some(plan)).await?,
            };
            let error = match events.next().await {
                Some(Ok(Event::Done(answer))) => {
                    return Ok((Event::Done(self.policy.finish(answer)), None));
                }
                Some(Ok(event)) => {
                    self.has_begun = !matches!(event, Event::Restart);
                    return Ok((event, Some(State::Reading(events))));
                }
                Some(Err(error)) => error,
                None => Error::new(TRUNCATED, "the model's answer ended early").retryable(),
            };
            state = State::Between(self.judge(error)?);
            // Before the wait, so that a cancel during it keeps none of the void text.
            if std::mem::take(&mut self.has_begun) {
                return Ok((Event::Restart, Some(state)));
            }
        }
    }

    fn judge(&mut self, error: Error) -> Result<P::Plan> {
        if self.cx.is_cancelled() {
            return Err(Error::cancelled());
        }
        self.policy.judge(error, self.has_begun)
    }
}
