//! Long work in a task of its own.

use std::pin::pin;

use futures::channel::oneshot;
use futures::future::{Either, select};
use harness_sdk::Canceller;
use harness_sdk::prelude::*;

/// Runs `work` in the scope of `caller`, and cancels it when that is cancelled or stops waiting.
///
/// A tool's call lies so deep that it gets little time after a cancel. This work begins anew from
/// `home`, the plugin's own context, so it has the whole grace period, and a stack of its own.
pub async fn apart<T, R>(
    home: &Context,
    caller: &Context,
    work: impl FnOnce(Context) -> R,
) -> Result<T>
where
    T: Send + 'static,
    R: Future<Output = Result<T>> + Send + 'static,
{
    let (cx, canceller) = home.narrow(&caller.scope())?.cancellable()?;
    let (cancelling, (sender, outcome)) = (Cancelling(canceller), oneshot::channel());
    let work = work(cx);
    home.spawn(async move { sender.send(work.await).or(Ok(())) });
    let outcome = match select(pin!(outcome), caller.cancelled()).await {
        Either::Left((outcome, _)) => outcome,
        Either::Right(((), outcome)) => {
            drop(cancelling);
            outcome.await
        }
    };
    outcome.unwrap_or_else(|_| Err(Error::cancelled()))
}

struct Cancelling(Canceller);

impl Drop for Cancelling {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
