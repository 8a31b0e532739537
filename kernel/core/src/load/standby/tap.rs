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
    /// Stand-ins are registered for it, so the host is not told again.
    has_stand_ins: bool,
    bound: Bound,
    made: Vec<Recorded>,
    /// It did something that a recording can't repeat.
    is_spoilt: bool,
}

impl Tap {
    pub fn new(host: Host, has_stand_ins: bool) -> Self {
        let starting = Starting { has_stand_ins, ..Starting::default() };
        Self { host, starting: Arc::new(Mutex::new(Some(starting))) }
    }

    /// The handlers for the stand-ins, and a recording of the start if it only registered.
    pub fn finish(&self) -> (Bound, Option<Vec<Recorded>>) {
        let Starting { bound, made, is_spoilt, .. } =
            self.starting.lock().take().unwrap_or_default();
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
        // A plugin that never ran has nothing to undo.
        if let Some(starting) = self.starting.lock().as_mut().filter(|_| kind != kind::UNDO) {
            let (head, handlers) = (what.head.to_string(), what.handlers.len());
            starting.made.push(Recorded { id, kind: kind.into(), head, handlers });
            starting.is_spoilt |= !what.blobs.is_empty();
            if starting.has_stand_ins {
                starting.bound.insert(id, what.handlers.into_vec());
                return Ok(());
            }
        }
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
