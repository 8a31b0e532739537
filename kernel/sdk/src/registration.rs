//! Registering with the kernel, and undoing it.

use std::sync::atomic::Ordering;

use harness_abi::{self as abi, Envelope};
use parking_lot::Mutex;

use crate::codec::encode;
use crate::protocol::{Entry, kind};
use crate::{Context, Error, Result};

/// A listener or contribution. It lasts until the plugin unloads, whether or not this is kept.
pub struct Registration {
    host: abi::Host,
    id: u64,
}

impl Registration {
    /// Takes it back now.
    pub fn undo(self) {
        self.host.unregister(self.id);
    }
}

impl Context {
    /// Calls `undo` when the plugin unloads, or if its start fails.
    ///
    /// By then new calls no longer reach the plugin, and the services that it needs still run.
    /// Undo functions and background tasks end in the reverse of the order in which they began.
    pub fn on_unload<F, R>(&self, undo: F) -> Result<()>
    where
        F: FnOnce(Context) -> R + Send + 'static,
        R: Future<Output = Result<()>> + Send + 'static,
    {
        let undo = Mutex::new(Some(undo));
        let handler = self.handler(move |cx, ()| {
            let running = undo.lock().take().map(|undo| undo(cx));
            async move { futures::future::OptionFuture::from(running).await.unwrap_or(Ok(())) }
        });
        self.register_handler(kind::UNDO, &Entry::new(""), handler.into_raw()).map(drop)
    }

    pub(crate) fn register_handler(
        &self,
        kind: &str,
        entry: &Entry,
        handler: abi::Handler,
    ) -> Result<Registration> {
        let mut what = encode(entry)?;
        what.handlers.push(handler);
        self.register(kind, what)
    }

    pub(crate) fn register(&self, kind: &str, what: Envelope) -> Result<Registration> {
        let id = self.plugin.next_id.fetch_add(1, Ordering::Relaxed);
        self.plugin.host.register(id, kind, what).map_err(Error::from_failure)?;
        Ok(Registration { host: self.plugin.host.clone(), id })
    }
}
