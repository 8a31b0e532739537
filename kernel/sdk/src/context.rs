//! A plugin's handle on the host, for one call.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use futures::future::{Either, select};
use harness_abi::{self as abi, Envelope, FfiFuture, Reply};
use parking_lot::Mutex;
use serde::Serialize;

use crate::codec::{encode, misfit};
use crate::guard::Guard;
use crate::handler::receive;
use crate::protocol::Folders;
use crate::{Error, Payload, Result, Scope};

const SCOPES_KEPT: usize = 8;

/// A running plugin, and the call that it is serving. Cheap to clone.
///
/// Every handler receives its own context, which has the caller's [`Scope`] and cancel signal and
/// passes them on to whatever it calls. The context given to `start` has an empty scope, and is
/// cancelled when the plugin unloads.
#[derive(Clone)]
pub struct Context {
    pub(crate) plugin: Arc<Running>,
    pub(crate) call: abi::CallContext,
}

pub(crate) struct Running {
    pub host: abi::Host,
    pub guard: Arc<Guard>,
    pub row: String,
    pub folders: Folders,
    pub next_id: AtomicU64,
    /// The last that were read, newest first. A step asks for the same few many times.
    pub scopes: Mutex<Vec<(abi::BlobId, Arc<Scope>)>>,
}

/// Cancels the context that it was made with.
#[derive(Clone)]
pub struct Canceller(abi::CallContext);

impl Canceller {
    /// Signals every call made in that context. A call that goes on is dropped after a grace period.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

impl Context {
    /// The id of this plugin's row.
    pub fn row(&self) -> &str {
        &self.plugin.row
    }

    /// The user's config, data and cache folders.
    pub fn folders(&self) -> &Folders {
        &self.plugin.folders
    }

    /// The scope of this call.
    pub fn scope(&self) -> Arc<Scope> {
        let json = self.call.scope();
        if let Some((_, known)) = self.plugin.scopes.lock().iter().find(|it| it.0 == json.id()) {
            return known.clone();
        }
        // An unreadable scope grants nothing.
        let text = std::str::from_utf8(json.bytes()).unwrap_or_default();
        let scope = Arc::new(serde_json::from_str(text).unwrap_or_default());
        let mut kept = self.plugin.scopes.lock();
        kept.truncate(SCOPES_KEPT - 1);
        kept.insert(0, (json.id(), Arc::clone(&scope)));
        scope
    }

    /// One label of that scope.
    pub fn label(&self, key: &str) -> Option<String> {
        self.scope().labels.get(key).cloned()
    }

    /// A context with the keys of `change` set. Fails if that would widen the scope.
    pub fn narrow(&self, change: &Scope) -> Result<Self> {
        self.child(Some(&serde_json::to_string(change).map_err(misfit)?))
    }

    /// A context that can be cancelled without cancelling this one.
    pub fn cancellable(&self) -> Result<(Self, Canceller)> {
        let child = self.child(None)?;
        let canceller = Canceller(child.call.clone());
        Ok((child, canceller))
    }

    /// Whether the caller has given up.
    pub fn is_cancelled(&self) -> bool {
        self.call.is_cancelled()
    }

    /// Resolves when the caller gives up. A short grace period follows, for cleaning up.
    pub fn cancelled(&self) -> impl Future<Output = ()> + Send + Unpin + use<> {
        self.call.cancelled()
    }

    /// Runs `work`, but drops it as soon as the caller gives up.
    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        if self.is_cancelled() {
            return Err(Error::cancelled());
        }
        match select(std::pin::pin!(work), self.cancelled()).await {
            Either::Left((value, _)) => Ok(value),
            Either::Right(_) => Err(Error::cancelled()),
        }
    }

    /// Calls a service by name. [`Context::service`] is the typed way.
    pub fn call<I: Serialize, O: Payload>(
        &self,
        service: &str,
        method: &str,
        request: &I,
    ) -> impl Future<Output = Result<O>> + Send + use<I, O> {
        receive(encode(request).map(|request| self.send(service, method, request)))
    }

    /// This call as the boundary has it, for a plugin that forwards envelopes without reading them.
    pub fn raw(&self) -> &abi::CallContext {
        &self.call
    }

    pub(crate) fn send(&self, target: &str, method: &str, request: Envelope) -> FfiFuture<Reply> {
        self.plugin.host.call(self.call.clone(), target, method, request)
    }

    fn child(&self, change: Option<&str>) -> Result<Self> {
        let call = self.call.child(change).map_err(Error::from_failure)?;
        Ok(Self { plugin: self.plugin.clone(), call })
    }
}
