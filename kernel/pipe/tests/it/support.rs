//! Two connected sides, and handlers for them to serve.

use std::time::Duration;

use futures::FutureExt;
use harness_abi::{CallContext, Envelope, FfiFuture, Handler};
use harness_pipe::{Limits, connect};
use harness_sdk::{Error, Result, Scope};
use tokio::net::unix::pipe::pipe;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

pub use harness_kernel::root_context as root;

pub fn context(scope: Scope) -> CallContext {
    root().child(Some(&serde_json::to_string(&scope).unwrap())).unwrap()
}

pub fn handler<R>(
    function: impl Fn(CallContext, &str, Envelope) -> R + Send + Sync + 'static,
) -> Handler
where
    R: Future<Output = Result<Envelope>> + Send + 'static,
{
    Handler::new(move |context, method, request| {
        FfiFuture::new(function(context, method, request).map(Error::to_reply))
    })
}

pub fn echo() -> Handler {
    handler(|_, _, request| async { Ok(request) })
}

pub async fn call(handler: &Handler, request: Envelope) -> Result<Envelope> {
    Error::from_reply(soon(handler.call(root(), "", request)).await)
}

pub fn failure(outcome: Result<Envelope>) -> Error {
    outcome.map(|envelope| envelope.head).unwrap_err()
}

/// Turns a hang into a failure.
pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.unwrap()
}

/// Something to put inside a value, and a future that resolves when every copy of it is gone.
pub fn witness() -> (mpsc::Sender<()>, impl Future<Output = ()>) {
    let (token, mut tokens) = mpsc::channel(1);
    (token, soon(async move { assert!(tokens.recv().await.is_none()) }))
}

/// The near side's view of a far side.
pub struct Pair {
    pub far: Handler,
    pub near_side: JoinHandle<Result<()>>,
    pub far_side: JoinHandle<Result<()>>,
}

impl Pair {
    pub fn serving(served: Handler) -> Self {
        Self::new(served, root(), Limits::default())
    }

    pub fn new(served: Handler, far_root: CallContext, limits: Limits) -> Self {
        let ((near_out, far_in), (far_out, near_in)) = (pipe().unwrap(), pipe().unwrap());
        let (far, near_side) = connect(near_in, near_out, root(), echo(), limits);
        let (_, far_side) = connect(far_in, far_out, far_root, served, limits);
        Self { far, near_side: tokio::spawn(near_side), far_side: tokio::spawn(far_side) }
    }
}

/// A call that reached the far side, for the test to answer.
pub struct Arrived {
    pub context: CallContext,
    pub method: String,
    pub request: Envelope,
    pub answer: tokio::sync::oneshot::Sender<Result<Envelope>>,
}

/// A handler that hands each call to the test.
pub fn desk() -> (Handler, impl AsyncFnMut() -> Arrived) {
    let (arrive, mut arrivals) = mpsc::unbounded_channel();
    let handler = handler(move |context, method, request| {
        let (answer, answered) = tokio::sync::oneshot::channel();
        let _ = arrive.send(Arrived { context, method: method.into(), request, answer });
        async { answered.await.unwrap_or_else(|_| Ok(Envelope::new("null"))) }
    });
    (handler, async move || soon(arrivals.recv()).await.unwrap())
}
