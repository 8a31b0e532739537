//! Goes down the list of fallbacks, stays on the one that works, and later returns to the first.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use harness_sdk::prelude::*;
use harness_seams::agent::AgentRequest;
use harness_seams::http::NETWORK;
use harness_seams::llm::error::{AUTH, OVERFLOW, PROVIDER, QUOTA, RATE_LIMIT};
use harness_seams::llm::{Completion, Event, Header, Llm, LlmStream, Request, Route};
use harness_seams::scope::ScopeExt;
use harness_seams::session::Session;
use harness_seams::session::events::Notice;
use parking_lot::Mutex;

use crate::Config;
use crate::relay::{self, Policy};
use crate::report::{self, Switched, name};

/// A scope label that tells retry to give up sooner.
pub(crate) const HAS_FALLBACK: &str = "llm-retry/has-fallback";

/// How providers that don't answer 404 say that they lack a model.
const NO_MODEL_WORDS: &[&str] =
    &["not found", "not_found", "not exist", "invalid model", "not a valid model", "unknown model"];

pub(crate) struct Failover {
    return_after: Duration,
    /// Shared by all sessions, since a model is down for all of them.
    detours: Mutex<Vec<Detour>>,
}

/// Requests for `first` go to `current`.
struct Detour {
    first: Route,
    current: Route,
    since: Instant,
}

impl Failover {
    pub fn new(config: &Config) -> Self {
        let return_after = Duration::from_secs(config.return_after_s.into());
        Self { return_after, detours: Mutex::default() }
    }

    /// Puts the fallback in a step's header, so that the log shows it and its window counts.
    pub async fn steer(
        self: Arc<Self>,
        cx: Context,
        mut header: Header,
        next: Next<AgentRequest>,
    ) -> Result<Header> {
        header.route = self.current(&cx, &header.route).await?;
        next.run(&header).await
    }

    pub async fn listen(
        self: Arc<Self>,
        cx: Context,
        mut request: Request,
        next: Next<LlmStream>,
    ) -> Result<Stream<Event>> {
        let fallbacks = match cx.service::<Llm>().fallbacks(()).await {
            Err(error) if error.is(code::UNSUPPORTED) => Vec::new(),
            listed => listed?,
        };
        if fallbacks.is_empty() || request.header.route.sole {
            return next.run(&request).await;
        }
        let first = self.first_of(&cx, &request.header.route).await;
        let current = self.current(&cx, &request.header.route).await?;
        // Those after it come first; by then, those before it may have recovered.
        let others = fallbacks.into_iter().filter(|route| !is_same(route, &first));
        let mut left: VecDeque<_> = std::iter::once(first.clone()).chain(others).collect();
        left.rotate_left(left.iter().position(|route| is_same(route, &current)).unwrap_or(0));
        left.retain(|route| !is_same(route, &current));
        request.header.route = current;
        let descent = Descent { failover: self, first, request, next, left, causes: Vec::new() };
        relay::run(cx, descent).await
    }

    /// Where requests for `route` go now.
    async fn current(&self, cx: &Context, route: &Route) -> Result<Route> {
        let ended = {
            let mut detours = self.detours.lock();
            // A detour that began at another effort would go on asking for that.
            let is_its = |it: &Detour| is_same(&it.first, route) && it.first.effort == route.effort;
            match detours.iter().position(is_its) {
                None => return Ok(route.clone()),
                Some(at) if detours[at].since.elapsed() < self.return_after => {
                    return Ok(detours[at].current.clone());
                }
                Some(at) => detours.swap_remove(at),
            }
        };
        let event = Switched { from: ended.current, to: route.clone(), error: None };
        report::tell(cx, &event, Notice::new(format!("going back to {}", name(route)))).await?;
        Ok(event.to)
    }

    /// What `route` stands in for, or else itself. One that was chosen stands in for nothing.
    async fn first_of(&self, cx: &Context, route: &Route) -> Route {
        let leads_here = |detour: &&Detour| is_same(&detour.current, route);
        let first = self.detours.lock().iter().rfind(leads_here).map(|it| it.first.clone());
        let Some(first) = first else { return route.clone() };
        match cx.service::<Llm>().route(()).await {
            Ok(own) if is_same(&own, route) => route.clone(),
            _ => first,
        }
    }

    fn divert(&self, first: &Route, to: &Route) {
        let mut detours = self.detours.lock();
        detours.retain(|detour| !is_same(&detour.first, first));
        if !is_same(first, to) {
            let (first, current) = (first.clone(), to.clone());
            detours.push(Detour { first, current, since: Instant::now() });
        }
    }
}

/// One request's way down the list.
struct Descent {
    failover: Arc<Failover>,
    first: Route,
    request: Request,
    next: Next<LlmStream>,
    left: VecDeque<Route>,
    causes: Vec<(Route, Error)>,
}

impl Policy for Descent {
    type Plan = Switched;

    async fn send(&self, cx: &Context) -> Result<Stream<Event>> {
        self.check_window(cx).await?;
        if self.left.is_empty() {
            return self.next.run(&self.request).await;
        }
        let cx = cx.narrow(&Scope::default().label(HAS_FALLBACK, "true"))?;
        self.next.run_in(&cx, &self.request).await
    }

    fn judge(&mut self, error: Error, _: bool) -> Result<Switched> {
        // The model works, and the history is about to be fitted to its window.
        if error.is(OVERFLOW) {
            let mut details = error.details.as_object().cloned().unwrap_or_default();
            details.insert("route".into(), json!(self.request.header.route));
            return Err(error.details(details.into()));
        }
        let from = self.request.header.route.clone();
        let is_down = is_down(&error);
        let to = self.left.pop_front().filter(|_| is_down);
        self.failover.divert(&self.first, to.as_ref().unwrap_or(&self.first));
        self.causes.push((from.clone(), error.clone()));
        match to {
            Some(to) => {
                self.request.header.route = to.clone();
                Ok(Switched { from, to, error: Some(error) })
            }
            None if is_down && self.causes.len() > 1 => Err(self.all_failed(&error)),
            None => Err(error),
        }
    }

    async fn prepare(&self, cx: &Context, plan: Switched) -> Result<()> {
        let cause = plan.error.as_ref().map_or("", |error| &error.message);
        let text = format!("{} failed: {cause}; switching to {}", name(&plan.from), name(&plan.to));
        report::tell(cx, &plan, Notice::new(text)).await
    }

    fn finish(&self, answer: Completion) -> Completion {
        let route = answer.route.clone().unwrap_or_else(|| self.request.header.route.clone());
        answer.route(route)
    }
}

impl Descent {
    /// The history was fitted to the model before this one, and some servers drop the excess
    /// without a word.
    async fn check_window(&self, cx: &Context) -> Result<()> {
        let route = &self.request.header.route;
        let is_step = self.request.purpose.is_empty() && cx.scope().session().is_ok();
        if let Some(window) = route.context_window.filter(|_| is_step && !self.causes.is_empty())
            && cx.service::<Session>().history(()).await?.tokens > window
        {
            let message = format!("the history is longer than the window of {}", name(route));
            return Err(Error::new(OVERFLOW, message));
        }
        Ok(())
    }

    fn all_failed(&self, last: &Error) -> Error {
        let lines = self.causes.iter().map(|(route, error)| {
            format!("\n  {}: {}", name(route), error.to_string().replace('\n', "\n  "))
        });
        let causes =
            self.causes.iter().map(|(route, error)| json!({ "route": route, "error": error }));
        Error::new(&last.code, format!("every model failed:{}", String::from_iter(lines)))
            .details(json!({ "causes": Vec::from_iter(causes) }))
    }
}

/// Whether the fault lies with this model or its account, so that another may do better.
fn is_down(error: &Error) -> bool {
    let status = error.details["status"].as_u64();
    let message = error.message.to_lowercase();
    let lacks_model =
        message.contains("model") && NO_MODEL_WORDS.iter().any(|words| message.contains(words));
    error.retryable
        || [AUTH, QUOTA, RATE_LIMIT, NETWORK].iter().any(|code| error.is(code))
        || (error.is(PROVIDER) && (matches!(status, Some(404 | 410 | 500..)) || lacks_model))
}

fn is_same(one: &Route, other: &Route) -> bool {
    (&one.endpoint, &one.provider, &one.model) == (&other.endpoint, &other.provider, &other.model)
}
