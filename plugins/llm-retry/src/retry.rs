//! Sends a request again to the same model.

use std::time::{Duration, Instant};

use harness_sdk::prelude::*;
use harness_seams::llm::error::{AUTH, OVERFLOW, QUOTA};
use harness_seams::llm::{Event, LlmStream, Request};
use harness_seams::session::events::Notice;

use crate::Config;
use crate::failover::HAS_FALLBACK;
use crate::relay::{self, Policy};
use crate::report::{self, Retried};

struct Retry {
    config: Arc<Config>,
    request: Request,
    next: Next<LlmStream>,
    has_fallback: bool,
    tries: u32,
    /// When the run of fruitless tries began, not counting waits that the provider asked for.
    failing_since: Option<Instant>,
    /// The sum of those waits.
    waited: Duration,
}

pub(crate) async fn listen(
    cx: Context,
    config: Arc<Config>,
    request: Request,
    next: Next<LlmStream>,
) -> Result<Stream<Event>> {
    let has_fallback = cx.scope().labels.contains_key(HAS_FALLBACK);
    let waited = Duration::ZERO;
    let retry =
        Retry { config, request, next, has_fallback, tries: 0, failing_since: None, waited };
    relay::run(cx, retry).await
}

impl Policy for Retry {
    type Plan = Retried;

    async fn send(&self, _: &Context) -> Result<Stream<Event>> {
        self.next.run(&self.request).await
    }

    fn judge(&mut self, error: Error, had_begun: bool) -> Result<Retried> {
        if !error.retryable || [AUTH, QUOTA, OVERFLOW].iter().any(|code| error.is(code)) {
            return Err(error);
        }
        self.tries += 1;
        let now = Instant::now();
        let since = self.failing_since.filter(|_| !had_begun).unwrap_or(now);
        let asked = Duration::from_millis(error.details["retry_after_ms"].as_u64().unwrap_or(0));
        if asked > self.patience().saturating_sub(self.waited) {
            return Err(self.too_long(error, asked));
        }
        let wait = self.backoff().max(asked);
        let is_late = now.duration_since(since) + (wait - asked) > seconds(self.config.budget_s);
        if is_late || self.tries >= self.max_tries() {
            return Err(match self.tries {
                1 => error,
                tries => error.context(format_args!("gave up after {tries} tries")),
            });
        }
        self.waited += asked;
        self.failing_since = Some(since + asked);
        let route = self.request.header.route.clone();
        Ok(Retried { route, tries: self.tries, wait_ms: wait.as_millis() as u64, error })
    }

    async fn prepare(&self, cx: &Context, plan: Retried) -> Result<()> {
        report::tell(cx, &plan, Notice::new(&plan.error.message).wait_ms(plan.wait_ms)).await?;
        cx.unless_cancelled(cx.sleep(Duration::from_millis(plan.wait_ms))).await
    }
}

impl Retry {
    fn max_tries(&self) -> u32 {
        let Config { max_tries, max_tries_with_fallback: fewer, .. } = *self.config;
        if self.has_fallback { max_tries.min(fewer) } else { max_tries }.get()
    }

    /// How long the provider may make this request wait in all.
    fn patience(&self) -> Duration {
        let Config { retry_after_budget_s: long, budget_s: short, .. } = *self.config;
        seconds(if self.has_fallback { long.min(short) } else { long })
    }

    /// Up to a quarter is taken off at random, so that clients that failed together part ways.
    fn backoff(&self) -> Duration {
        let doubled = u64::from(self.config.first_delay_ms) << (self.tries - 1).min(31);
        let full = doubled.min(self.config.max_delay_ms.into());
        Duration::from_millis(full - fastrand::u64(..=full / 4))
    }

    fn too_long(&self, error: Error, asked: Duration) -> Error {
        let asked = asked.as_millis().div_ceil(1000);
        let left = self.patience().saturating_sub(self.waited).as_secs();
        error
            .context(format_args!("asked to wait {asked} s, more than the {left} s allowed"))
            .remedy("go on later with `--continue`, or raise `llm-retry.retry_after_budget_s`")
    }
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}
