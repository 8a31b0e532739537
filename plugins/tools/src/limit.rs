//! Runs other plugins' checks so that none can hold a call for ever.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::FutureExt;
use harness_sdk::Payload;
use harness_sdk::prelude::*;
use parking_lot::Mutex;

/// Checks need the host's blocking threads too, so they may not take them all.
const MAX_THREADS: usize = 64;
/// How many calls of one handler are under way at once. Each may be reading a file.
const MAX_CALLS: usize = 16;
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

/// Calls `handler` for every input, on one thread and under one limit. A call that hangs costs only
/// its own answer; one that blocks the thread costs those still to come too.
pub async fn each<I: Payload, O: Payload>(
    cx: &Context,
    limit: Duration,
    handler: Handler<I, O>,
    inputs: Vec<I>,
) -> Vec<Result<O>> {
    let answers = Arc::new(Mutex::new(Vec::from_iter(inputs.iter().map(|_| None))));
    let given = answers.clone();
    let work = move |cx: Context| async move {
        let calls = inputs.into_iter().enumerate().map(move |(at, input)| {
            handler.call(&cx, &input).map(move |answer| (at, answer)).boxed()
        });
        let mut calls = futures::stream::iter(calls).buffer_unordered(MAX_CALLS).boxed();
        while let Some((at, answer)) = calls.next().await {
            given.lock()[at] = Some(answer);
        }
    };
    let unanswered = within(cx, limit, work).await.err().unwrap_or_else(Error::cancelled);
    let mut answers = answers.lock();
    answers.iter_mut().map(|it| it.take().unwrap_or_else(|| Err(unanswered.clone()))).collect()
}
