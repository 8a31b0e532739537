//! Ends a call that runs too long. Waiting for the person does not count against it.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::{Either, select};
use harness_sdk::prelude::*;
use harness_seams::scope::SESSION;
use harness_seams::tools::ToolUse;
use parking_lot::Mutex;

/// A session, and a call's id in it.
type Key = (Option<String>, String);

/// The calls that are running under a limit.
#[derive(Default)]
pub struct Deadlines(Mutex<HashMap<Key, Arc<Clock>>>);

#[derive(Default)]
struct Clock {
    /// Each open question holds a clone.
    asking: Arc<()>,
    has_asked: Mutex<bool>,
}

/// While it lasts, its call can't time out.
pub struct Pause(Arc<Clock>, #[expect(dead_code, reason = "it is counted")] Arc<()>);

struct Entry<'a>(&'a Deadlines, Key, Arc<Clock>);

impl Deadlines {
    pub fn pause(&self, cx: &Context, call: &ToolUse) -> Option<Pause> {
        let clock = self.0.lock().get(&key(cx, call))?.clone();
        let asking = clock.asking.clone();
        Some(Pause(clock, asking))
    }

    /// Cancels `work` once it has run for `seconds` without asking anything. 0 is no limit.
    pub async fn run<T, F: Future<Output = Result<T>>>(
        &self,
        cx: Context,
        call: &ToolUse,
        seconds: u64,
        work: impl FnOnce(Context) -> F,
    ) -> Result<T> {
        if seconds == 0 {
            return work(cx).await;
        }
        let clock = Arc::<Clock>::default();
        let entry = Entry(self, key(&cx, call), clock.clone());
        self.0.lock().insert(entry.1.clone(), clock.clone());
        let (inner, canceller) = cx.cancellable()?;
        let mut work = std::pin::pin!(work(inner));
        loop {
            let timer = cx.sleep(Duration::from_secs(seconds));
            if let Either::Left((outcome, _)) = select(&mut work, timer).await {
                return outcome;
            }
            // In this order, since a question sets the flag before it lets go of the count.
            let is_asking = Arc::strong_count(&clock.asking) > 1;
            if !std::mem::take(&mut *clock.has_asked.lock()) && !is_asking {
                break;
            }
        }
        canceller.cancel();
        // It may yet finish in its grace period, and then its result is the truth.
        work.await.map_err(|_| {
            let message =
                format!("`{}` ran for {seconds} s, and was stopped: outcome unknown.", call.name);
            Error::new(code::TIMEOUT, message)
                .remedy(format!("`{}.timeout_s` sets the limit.", cx.row()))
        })
    }
}

fn key(cx: &Context, call: &ToolUse) -> Key {
    (cx.label(SESSION), call.id.clone())
}

impl Drop for Pause {
    fn drop(&mut self) {
        *self.0.has_asked.lock() = true;
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let mut clocks = self.0.0.lock();
        if clocks.get(&self.1).is_some_and(|clock| Arc::ptr_eq(clock, &self.2)) {
            clocks.remove(&self.1);
        }
    }
}
