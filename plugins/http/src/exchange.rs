//! Runs one request on the plugin's own thread, and hands its body over in batches.
//!
//! hyper passes a body on one chunk at a time, and a model sends a chunk for each token. Read
//! from another thread, each would cost two wake-ups; read beside the connection, none.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use bytes::Bytes;
use futures::{FutureExt, stream};
use harness_sdk::prelude::*;
use harness_seams::http::Response;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::explain::Explain;

/// A batch is handed over once it is this long, even if more is waiting.
const BATCH_BYTES: usize = 64 * 1024;
/// How many batches may wait for a slow reader before the server is held back.
const BATCHES_AHEAD: usize = 2;

type Head = (u16, Vec<(String, String)>);

/// Ends the exchange, and so closes its connection, when the caller loses interest.
struct Running(JoinHandle<()>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub(crate) async fn run(
    cx: &Context,
    request: reqwest::RequestBuilder,
    explain: Explain,
) -> Result<Response> {
    if cx.is_cancelled() {
        return Err(Error::cancelled());
    }
    let (head_sender, head) = oneshot::channel();
    let (batch_sender, batches) = mpsc::channel(BATCHES_AHEAD);
    let running = Running(tokio::spawn(exchange(request, explain, head_sender, batch_sender)));
    let (status, headers) = cx.unless_cancelled(head).await?.map_err(|_| Error::cancelled())??;
    let body = stream::unfold(Some((cx.clone(), batches, running)), async |open| {
        let (cx, mut batches, running) = open?;
        let batch = cx.unless_cancelled(batches.recv()).await.transpose()?.flatten();
        let open = batch.is_ok().then_some((cx, batches, running));
        Some((batch, open))
    });
    Ok(Response::new(status, headers, cx.stream(body)))
}

async fn exchange(
    request: reqwest::RequestBuilder,
    explain: Explain,
    head: oneshot::Sender<Result<Head>>,
    batches: mpsc::Sender<Result<Blob>>,
) {
    let sent = timeout(explain.patience, request.send()).await;
    let sent = sent.map_err(|_| explain.silence());
    match sent.and_then(|sent| sent.map_err(|error| explain.unsent(&error))) {
        Ok(response) => {
            let _ = head.send(Ok(head_of(&response)));
            if let Err(error) = pump(response, &explain, &batches).await {
                let _ = batches.send(Err(error)).await;
            }
        }
        Err(error) => drop(head.send(Err(error))),
    }
}

pub(crate) fn head_of(response: &reqwest::Response) -> Head {
    let headers = response.headers().iter().map(|(name, value)| {
        (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
    });
    (response.status().as_u16(), headers.collect())
}

async fn pump(
    mut response: reqwest::Response,
    explain: &Explain,
    batches: &mpsc::Sender<Result<Blob>>,
) -> Result<()> {
    loop {
        let waited = timeout(explain.patience, response.chunk()).await;
        let mut next = Some(waited.map_err(|_| explain.silence())?);
        let mut batch = Batch::default();
        while let Some(Ok(Some(chunk))) = next {
            batch.push(chunk);
            next = if batch.is_full() { None } else { if_waiting(response.chunk()).await };
        }
        if let Some(blob) = batch.into_blob() {
            batches.send(Ok(blob)).await.map_err(|_| Error::cancelled())?;
        }
        if let Some(end) = next {
            return end.map(drop).map_err(|error| explain.broken(&error));
        }
    }
}

/// The result of `read`, if it is there once the connection's task has had one turn.
async fn if_waiting<T>(read: impl Future<Output = T>) -> Option<T> {
    let (mut read, mut yielded) = (pin!(read), false);
    poll_fn(|task| match read.poll_unpin(task) {
        Poll::Ready(value) => Poll::Ready(Some(value)),
        Poll::Pending if yielded => Poll::Ready(None),
        Poll::Pending => {
            // Not `yield_now`, which makes a system call each time.
            yielded = true;
            task.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await
}

/// Chunks that arrived together. One that came alone is not copied.
#[derive(Default)]
struct Batch {
    joined: Vec<u8>,
    last: Bytes,
}

impl Batch {
    fn push(&mut self, chunk: Bytes) {
        self.joined.extend_from_slice(&std::mem::replace(&mut self.last, chunk));
    }

    fn is_full(&self) -> bool {
        self.joined.len() + self.last.len() >= BATCH_BYTES
    }

    fn into_blob(mut self) -> Option<Blob> {
        if self.joined.is_empty() {
            return (!self.last.is_empty()).then(|| Blob::new(self.last));
        }
        self.joined.extend_from_slice(&self.last);
        Some(self.joined.into())
    }
}
