//! Stands in for the other side's handlers, streams and call contexts.
//!
//! A proxy only queues events for the task that runs the pipe. So there is no lock, and it can be
//! used or dropped anywhere.

use std::sync::{Arc, OnceLock};

use harness_abi::{Blob, CallContext, CallState, Envelope, Failure, FfiFuture};
use harness_abi::{Handler, Reply, Stream};
use harness_sdk::{Error, code};
use tokio::sync::{mpsc, oneshot};

/// How many items a stream's writer may be ahead of its reader.
const WINDOW: u32 = 32;
/// The key that marks, in an error's details, the failure of what was open when the pipe closed.
const CLOSED: &str = "pipe_closed";

/// Whether a call or stream failed because a pipe closed, and not by the other side's answer.
pub fn is_closed(error: &Error) -> bool {
    error.is(code::UNAVAILABLE) && error.details[CLOSED] == true
}

pub(crate) enum Event {
    Call(Outgoing),
    /// The future of this side's call was dropped.
    Abandon(Arc<OnceLock<u64>>),
    /// The last proxy for this id was dropped.
    Release(u64),
    Pull(u64, u32),
    /// A call that this side serves has ended.
    Answer(u64, Reply),
    /// A stream that this side writes has an item, or has ended.
    Item(u64, Option<Reply>),
}

pub(crate) struct Outgoing {
    /// Set when it is sent.
    pub id: Arc<OnceLock<u64>>,
    pub handler: u64,
    pub context: CallContext,
    pub method: String,
    pub request: Envelope,
    pub answer: oneshot::Sender<Reply>,
}

#[derive(Clone)]
pub(crate) struct Link {
    events: mpsc::UnboundedSender<Event>,
    fault: Arc<OnceLock<Error>>,
}

impl Link {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Event>) {
        let (events, receiver) = mpsc::unbounded_channel();
        (Self { events, fault: Arc::default() }, receiver)
    }

    pub fn send(&self, event: Event) {
        // On a closed pipe the event is dropped, which is what tells anyone who waits on it.
        let _ = self.events.send(event);
    }

    /// Records why the pipe is closing.
    pub fn blame(&self, fault: &Error) {
        let _ = self.fault.set(fault.clone());
    }

    fn closed(&self) -> Reply {
        let cause = self.fault.get().map(|fault| format!(": {fault}")).unwrap_or_default();
        let error = Error::new(code::UNAVAILABLE, format!("the pipe closed{cause}"));
        Error::to_reply(Err(error.details(serde_json::json!({ CLOSED: true }))))
    }

    pub fn lease(&self, id: u64) -> Lease {
        Lease { link: self.clone(), id }
    }

    pub fn handler(&self, id: u64) -> Handler {
        let lease = self.lease(id);
        Handler::new(move |context, method, request| {
            let Lease { link, id: handler } = &lease;
            let (answer, answered) = oneshot::channel();
            let (id, handler, method) = (Arc::new(OnceLock::new()), *handler, method.into());
            let open = OpenCall { link: link.clone(), id: Some(id.clone()) };
            link.send(Event::Call(Outgoing { id, handler, context, method, request, answer }));
            FfiFuture::new(open.finish(answered))
        })
    }

    /// A stream, and where to put its items. `None` ends it. It pulls the same whatever `credit` it
    /// starts with, since the writer may have ignored that.
    pub fn stream(&self, id: u64, credit: u32) -> (Stream, mpsc::Sender<Option<Reply>>) {
        let (sink, items) = mpsc::channel(WINDOW as usize + credit as usize + 1);
        let reading = Some((self.lease(id), items, WINDOW));
        let stream = futures::stream::unfold(reading, async |reading| {
            let (lease, mut items, mut owed) = reading?;
            if owed >= WINDOW / 2 {
                lease.link.send(Event::Pull(lease.id, std::mem::take(&mut owed)));
            }
            match items.recv().await {
                Some(item) => Some((item?, Some((lease, items, owed + 1)))),
                None => Some((lease.link.closed(), None)),
            }
        });
        (Stream::new(futures::StreamExt::fuse(stream)), sink)
    }
}

/// Releases one of the other side's ids when dropped.
pub(crate) struct Lease {
    link: Link,
    id: u64,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.link.send(Event::Release(self.id));
    }
}

/// Abandons a call if dropped before its answer.
struct OpenCall {
    link: Link,
    id: Option<Arc<OnceLock<u64>>>,
}

impl OpenCall {
    async fn finish(mut self, answered: oneshot::Receiver<Reply>) -> Reply {
        let reply = answered.await.unwrap_or_else(|_| self.link.closed());
        self.id = None;
        reply
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        if let Some(id) = self.id.take() {
            self.link.send(Event::Abandon(id));
        }
    }
}

/// A context that holds on to its caller's cancel signal. The signal must outlive the call: a
/// stream or task that the call leaves behind still listens to it.
pub(crate) struct Leased {
    context: CallContext,
    lease: Arc<Lease>,
}

impl Leased {
    pub fn context(context: CallContext, lease: Lease, depth: u32) -> CallContext {
        CallContext::new(Self { context, lease: Arc::new(lease) }).deeper(depth)
    }
}

impl CallState for Leased {
    fn scope(&self) -> Blob {
        self.context.scope()
    }

    fn is_cancelled(&self) -> bool {
        self.context.is_cancelled()
    }

    fn cancelled(&self) -> FfiFuture<()> {
        let (cancelled, lease) = (self.context.cancelled(), self.lease.clone());
        FfiFuture::new(async move {
            cancelled.await;
            drop(lease);
        })
    }

    fn cancel(&self) {
        self.context.cancel();
    }

    fn child(&self, change: Option<&str>) -> Result<Self, Failure> {
        Ok(Self { context: self.context.child(change)?, lease: self.lease.clone() })
    }
}
