//! Background work and timers, run by the host so that they end when the plugin unloads.

use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{Either, select};
use harness_abi::FfiFuture;

use crate::{Context, Error, Result, code};

impl Context {
    /// Runs `task` in the background until it ends or the plugin unloads. An error is logged.
    pub fn spawn(&self, task: impl Future<Output = Result<()>> + Send + 'static) {
        let row = self.row().to_owned();
        let task = self.plugin.guard.future(task.boxed()).map(move |outcome| match outcome {
            Err(error) if !error.is(code::CANCELLED) => {
                tracing::warn!("a background task of `{row}` failed: {error}");
            }
            _ => {}
        });
        self.plugin.host.spawn(FfiFuture::new(task));
    }

    /// Runs `work` on a thread where it may block. Once begun it runs to its end, even if the
    /// future is dropped, so long work should check [`Context::is_cancelled`].
    pub fn blocking<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> Result<T> + Send + 'static,
    {
        let (sender, outcome) = oneshot::channel();
        let job = self.plugin.guard.future(async move { work() }.boxed());
        let guard = self.plugin.guard.clone();
        self.plugin.host.spawn_blocking(FfiFuture::new(job.map(move |outcome| {
            // If nobody is waiting, the value is dropped here, and that may panic too.
            let _ = guard.run(|| drop(sender.send(outcome)));
        })));
        outcome.map(|outcome| outcome.unwrap_or_else(|_| Err(Error::cancelled())))
    }

    /// Resolves after `duration`.
    pub fn sleep(&self, duration: Duration) -> impl Future<Output = ()> + Send + Unpin + use<> {
        self.plugin.host.sleep(duration)
    }

    /// Runs `work`, but drops it after `limit`.
    pub async fn timeout<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Result<T> {
        match select(std::pin::pin!(work), self.sleep(limit)).await {
            Either::Left((value, _)) => Ok(value),
            Either::Right(_) => {
                Err(Error::new(code::TIMEOUT, format!("timed out after {limit:?}")))
            }
        }
    }
}
