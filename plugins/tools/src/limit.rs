//! Runs other plugins' checks so that none can hold a call for ever.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::FutureExt;
use harness_sdk::prelude::*;

/// Checks need the host's blocking threads too, so they may not take them all.
const MAX_THREADS: usize = 64;
static THREADS: AtomicUsize = AtomicUsize::new(0);

struct Thread;

impl Thread {
    fn take() -> Option<Self> {
        let thread = Self;
        (THREADS.fetch_add(1, Ordering::Relaxed) < MAX_THREADS).then_some(thread)
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        THREADS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Gives up on `work` after `limit`, or at a cancel. It gets a thread of its own, because a timer
/// can't interrupt a check that blocks the one it shares.
pub async fn within<T, F>(
    cx: &Context,
    limit: Duration,
    work: impl FnOnce(Context) -> F,
) -> Result<T>
where
    T: Send + 'static,
    F: Future<Output = T> + Send + 'static,
{
    let (inner, canceller) = cx.cancellable()?;
    let work = work(inner.clone());
    let work = async move { inner.unless_cancelled(work).await };
    let running = match Thread::take() {
        Some(thread) => cx
            .blocking(move || {
                let _held = thread;
                pollster::block_on(work)
            })
            .left_future(),
        None => work.right_future(),
    };
    cx.unless_cancelled(cx.timeout(limit, running)).await?.inspect_err(|_| canceller.cancel())?
}
