//! Sits between a declarative plugin and the host, and notes what its start does.

use std::sync::Arc;
use std::time::Duration;

use harness_abi::{CallContext, Envelope, Failure, FfiFuture, Host, HostApi, Reply};
use harness_sdk::protocol::kind;
use parking_lot::Mutex;

use super::{Bound, Recorded};

#[derive(Clone)]
pub struct Tap {
    host: Host,
    /// `None` once the start is over.
    starting: Arc<Mutex<Option<Starting>>>,
}

#[derive(Default)]
struct Starting {
    /// Stand-ins that the plugin has yet to register for itself.
    standing: Vec<Recorded>,
    bound: Bound,
    made: Vec<Recorded>,
    /// It did something that a recording can't repeat.
    is_spoilt: bool,
}

impl Tap {
    pub fn new(host: Host, standing: Vec<Recorded>) -> Self {
        let starting = Starting { standing, ..Starting::default() };
        Self { host, starting: Arc::new(Mutex::new(Some(starting))) }
    }

    /// Takes away the stand-ins that nothing stands behind. Gives the handlers for the others, and
    /// a recording of the start if it only registered.
    pub fn finish(&self) -> (Bound, Option<Vec<Recorded>>) {
        let Starting { standing, bound, made, is_spoilt } =
            self.starting.lock().take().unwrap_or_default();
        standing.iter().for_each(|stale| self.host.unregister(stale.id));
        (bound, (!is_spoilt).then_some(made))
    }

    fn spoil(&self) {
        if let Some(starting) = &mut *self.starting.lock() {
            starting.is_spoilt = true;
        }
    }
}

impl HostApi for Tap {
    fn register(&self, id: u64, kind: &str, what: Envelope) -> Result<(), Failure> {
        let mut guard = self.starting.lock();
        let mut stale = None;
        if let Some(starting) = &mut *guard {
            let (head, handlers) = (what.head.to_string(), what.handlers.len());
            let made = Recorded { id, kind: kind.into(), head, handlers };
            starting.is_spoilt |= !what.blobs.is_empty();
            stale = starting.standing.extract_if(.., |it| it.id == id).next();
            let is_standing = stale.as_ref() == Some(&made) && what.blobs.is_empty();
            // A plugin that never ran has nothing to undo.
            starting.made.extend((kind != kind::UNDO).then_some(made));
            if is_standing {
                starting.bound.insert(id, what.handlers.into_vec());
                return Ok(());
            }
        }
        drop(guard);
        stale.inspect(|stale| self.host.unregister(stale.id));
        self.host.register(id, kind, what)
    }

    fn unregister(&self, id: u64) {
        self.spoil();
        self.host.unregister(id);
    }

    fn call(
        &self,
        context: CallContext,
        target: &str,
        method: &str,
        request: Envelope,
    ) -> FfiFuture<Reply> {
        self.spoil();
        self.host.call(context, target, method, request)
    }

    fn spawn(&self, task: FfiFuture<()>) {
        self.spoil();
        self.host.spawn(task);
    }

    fn spawn_blocking(&self, job: FfiFuture<()>) {
        self.spoil();
        self.host.spawn_blocking(job);
    }

    fn sleep(&self, duration: Duration) -> FfiFuture<()> {
        self.host.sleep(duration)
    }
}
