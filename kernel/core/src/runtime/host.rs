//! The host's side of the boundary, for one instance.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use harness_abi::{CallContext, Envelope, Failure, FfiFuture, HostApi, Reply};
use harness_sdk::Result;

use super::instance::Instance;
use super::registered::Registered;
use super::{Core, dispatch};

pub struct InstanceHost {
    pub core: Arc<Core>,
    pub instance: Arc<Instance>,
}

impl InstanceHost {
    fn add(&self, id: u64, kind: &str, what: Envelope) -> Result<()> {
        let entry = Arc::new(Registered::read(&self.instance, id, kind, what)?);
        let mut registry = self.core.registry.write();
        if self.instance.keep(&entry)? {
            registry.insert(&entry);
        }
        Ok(())
    }
}

impl HostApi for InstanceHost {
    fn call(
        &self,
        context: CallContext,
        target: &str,
        method: &str,
        request: Envelope,
    ) -> FfiFuture<Reply> {
        dispatch::call(&self.core, context, target, method, request)
    }

    fn register(&self, id: u64, kind: &str, what: Envelope) -> Result<(), Failure> {
        self.add(id, kind, what).map_err(|error| error.to_failure())
    }

    fn unregister(&self, id: u64) {
        if let Some(entry) = self.instance.release(id) {
            self.core.registry.write().remove(&entry);
        }
    }

    fn spawn(&self, task: FfiFuture<()>) {
        self.instance.spawn(task);
    }

    fn spawn_blocking(&self, mut job: FfiFuture<()>) {
        let (tokio, busy) = (self.core.tokio.clone(), self.instance.busy());
        self.core.tokio.spawn_blocking(move || {
            // Polled bare first: inside `block_on`, a linked plugin could not block on a channel.
            if (&mut job).now_or_never().is_none() {
                tokio.block_on(job);
            }
            drop(busy);
        });
    }

    fn sleep(&self, duration: Duration) -> FfiFuture<()> {
        FfiFuture::new(self.instance.sleep(duration))
    }
}
