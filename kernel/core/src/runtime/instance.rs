//! One started plugin: the calls into it, and the undoing of what it registered.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use harness_abi::abi_stable::std_types::RResult;
use harness_abi::{CallContext, Envelope, Handler, Reply, Stream};
use harness_sdk::{Error, Result, code};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::registered::{Registered, What};
use super::relay::Relay;
use super::{Row, root_context};

/// How long a cancelled call may go on. Each level of nesting gets one step less, so that a
/// callee is dropped while its caller still has time to record that.
const GRACE: Duration = Duration::from_secs(3);
const GRACE_STEP: Duration = Duration::from_millis(150);
const GRACE_FLOOR: Duration = Duration::from_millis(300);
const UNDO_LIMIT: Duration = Duration::from_secs(5);

/// Keeps an instance from being disposed of, until its deadline.
pub type Busy = watch::Receiver<()>;

pub struct Instance {
    pub row: Arc<Row>,
    pub order: usize,
    pub tokio: tokio::runtime::Handle,
    /// The context that `apply` got.
    pub context: CallContext,
    activity: watch::Sender<()>,
    killed: CancellationToken,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    published: bool,
    closed: bool,
    next: u64,
    /// In the order in which they were made.
    holdings: BTreeMap<u64, Holding>,
}

enum Holding {
    Registered(Arc<Registered>),
    Task(JoinHandle<()>),
}

impl Instance {
    pub fn new(row: Arc<Row>, order: usize, tokio: tokio::runtime::Handle) -> Arc<Self> {
        Arc::new(Self {
            row,
            order,
            tokio,
            context: root_context(),
            activity: watch::Sender::new(()),
            killed: CancellationToken::new(),
            ledger: Mutex::default(),
        })
    }

    pub fn busy(&self) -> Busy {
        self.activity.subscribe()
    }

    pub fn is_busy(&self) -> bool {
        !self.activity.is_closed()
    }

    /// Resolves once no call or stream is under way.
    pub async fn idle(&self) {
        self.activity.closed().await;
    }

    /// What it has registered, oldest first.
    pub fn entries(&self) -> Vec<Arc<Registered>> {
        self.ledger.lock().entries().cloned().collect()
    }

    pub fn is_killed(&self) -> bool {
        self.killed.is_cancelled()
    }

    /// Calls one of this instance's handlers. The call, and any stream in its reply, count as
    /// its activity, and end with an error if it is disposed of meanwhile.
    pub fn call(
        self: &Arc<Self>,
        busy: Busy,
        handler: &Handler,
        context: CallContext,
        method: &str,
        request: Envelope,
    ) -> impl Future<Output = Reply> + Send + use<> {
        let (this, context) = (self.clone(), context.deeper(1));
        let running = (!self.is_killed()).then(|| handler.call(context.clone(), method, request));
        async move {
            let Some(mut running) = running else { return this.unloaded() };
            let mut cut_short = pin!(async {
                tokio::select! {
                    biased;
                    () = this.killed.cancelled() => this.unloaded(),
                    () = this.grace_expired(&context) => Error::to_reply(Err(Error::cancelled())),
                }
            });
            let mut relay = Relay::default();
            let reply = poll_fn(|task| {
                relay.poll(task, |it| running.poll_unpin(it), |it| cut_short.poll_unpin(it))
            });
            reply.await.map(|reply| this.track_streams(reply, &busy))
        }
    }

    pub fn sleep(&self, duration: Duration) -> tokio::time::Sleep {
        let _ours = self.tokio.enter();
        tokio::time::sleep(duration)
    }

    async fn grace_expired(&self, context: &CallContext) {
        context.cancelled().await;
        let grace = GRACE.saturating_sub(GRACE_STEP.saturating_mul(context.depth()));
        self.sleep(grace.max(GRACE_FLOOR)).await;
    }

    fn unloaded(&self) -> Reply {
        let error = Error::new(code::UNAVAILABLE, format!("`{}` was unloaded", self.row.id));
        RResult::RErr(error.retryable().to_failure())
    }

    fn track_streams(self: &Arc<Self>, mut reply: Envelope, busy: &Busy) -> Envelope {
        reply.streams = reply.streams.into_iter().map(|stream| self.track(stream, busy)).collect();
        reply
    }

    fn track(self: &Arc<Self>, stream: Stream, busy: &Busy) -> Stream {
        let this = self.clone();
        let mut killed = Box::pin(self.killed.clone().cancelled_owned());
        let (mut open, mut relay) = (Some((stream, busy.clone())), Relay::default());
        Stream::new(futures::stream::poll_fn(move |task| {
            let Some((stream, _)) = &mut open else { return Poll::Ready(None) };
            let item = match this.is_killed() {
                true => Err(()),
                false => ready!(relay.poll(
                    task,
                    |it| stream.poll_next_unpin(it).map(Ok),
                    |it| killed.poll_unpin(it).map(Err),
                )),
            };
            if !matches!(item, Ok(Some(_))) {
                open = None;
            }
            Poll::Ready(item.unwrap_or_else(|()| Some(this.unloaded())))
        }))
    }

    /// Records `entry`, and says whether it belongs in the registry at once.
    pub fn keep(&self, entry: &Arc<Registered>) -> Result<bool> {
        let mut ledger = self.ledger.lock();
        if ledger.closed {
            return Err(Error::new(code::UNAVAILABLE, "the plugin has begun to unload"));
        }
        let is_service = |entry: &Registered| matches!(entry.what, What::Service(_));
        if is_service(entry)
            && ledger.entries().any(|old| is_service(old) && old.name == entry.name)
        {
            return Err(Error::new(
                code::CONFLICT,
                format!("it registered `{}` twice", entry.name),
            ));
        }
        ledger.push(|_| Holding::Registered(entry.clone()));
        Ok(ledger.published)
    }

    /// Forgets the registration that the plugin calls `id`.
    pub fn release(&self, id: u64) -> Option<Arc<Registered>> {
        let mut ledger = self.ledger.lock();
        let (key, entry) = ledger.holdings.iter().find_map(|(key, holding)| match holding {
            Holding::Registered(entry) if entry.rank.2 == id => Some((*key, entry.clone())),
            _ => None,
        })?;
        ledger.holdings.remove(&key);
        Some(entry)
    }

    /// A service that the manifest promises and `apply` did not register.
    pub fn missing_service(&self) -> Option<&str> {
        let ledger = self.ledger.lock();
        let mut promised = self.row.manifest.provides.iter().map(|contract| contract.name.as_str());
        promised.find(|name| {
            !ledger
                .entries()
                .any(|entry| matches!(entry.what, What::Service(_)) && entry.name == *name)
        })
    }

    /// For the registry, which holds its lock meanwhile.
    pub fn set_published(&self, published: bool) -> Vec<Arc<Registered>> {
        let mut ledger = self.ledger.lock();
        ledger.published = published;
        ledger.entries().cloned().collect()
    }

    pub fn spawn(self: &Arc<Self>, task: impl Future<Output = ()> + Send + 'static) {
        let mut ledger = self.ledger.lock();
        if ledger.closed {
            // The task's drop is plugin code, which may call back.
            drop(ledger);
            return;
        }
        let this = self.clone();
        ledger.push(|key| {
            Holding::Task(self.tokio.spawn(async move {
                task.await;
                this.ledger.lock().holdings.remove(&key);
            }))
        });
    }

    /// Waits up to `deadline` for calls and streams to end, and then undoes everything, newest
    /// first. It must have been withdrawn from the registry.
    pub async fn dispose(&self, deadline: Duration) {
        if tokio::time::timeout(deadline, self.idle()).await.is_err() {
            tracing::warn!("`{}` was still busy after {deadline:?}, and was cut off", self.row.id);
        }
        self.killed.cancel();
        self.context.cancel();
        while let Some(holding) = self.take_newest() {
            match tokio::time::timeout(UNDO_LIMIT, undo(holding)).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::warn!("`{}` failed to unload: {error}", self.row.id),
                Err(_) => tracing::warn!("`{}` took over {UNDO_LIMIT:?} to unload", self.row.id),
            }
        }
    }

    fn take_newest(&self) -> Option<Holding> {
        let mut ledger = self.ledger.lock();
        let newest = ledger.holdings.pop_last();
        ledger.closed = newest.is_none();
        newest.map(|(_, holding)| holding)
    }
}

async fn undo(holding: Holding) -> Result<()> {
    match holding {
        Holding::Task(task) => {
            task.abort();
            let _ = task.await;
        }
        Holding::Registered(entry) => {
            if let What::Undo(handler) = &entry.what {
                Error::from_reply(handler.call(root_context(), "", Envelope::new("null")).await)?;
            }
        }
    }
    Ok(())
}

impl Ledger {
    fn push(&mut self, make: impl FnOnce(u64) -> Holding) {
        self.next += 1;
        self.holdings.insert(self.next, make(self.next));
    }

    fn entries(&self) -> impl Iterator<Item = &Arc<Registered>> {
        self.holdings.values().filter_map(|holding| match holding {
            Holding::Registered(entry) => Some(entry),
            Holding::Task(_) => None,
        })
    }
}
