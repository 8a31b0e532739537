//! The host's side of a call context.

use harness_abi::{Blob, CallContext, CallState, Failure, FfiFuture};
use harness_sdk::{Result, Scope};
use tokio_util::sync::CancellationToken;

/// A context with an empty scope, which nothing else can cancel.
pub fn root_context() -> CallContext {
    CallContext::new(State { scope: Blob::new("{}"), cancel: CancellationToken::new() })
}

struct State {
    /// As JSON alone: a turn holds several, and one that is parsed takes thrice the room.
    scope: Blob,
    cancel: CancellationToken,
}

impl State {
    fn narrowed(&self, change: &str) -> Result<Blob> {
        let held: Scope = serde_json::from_slice(self.scope.bytes())?;
        let scope = held.narrowed(serde_json::from_str(change)?)?;
        Ok(Blob::new(serde_json::to_vec(&scope)?.into_boxed_slice()))
    }
}

impl CallState for State {
    fn scope(&self) -> Blob {
        self.scope.clone()
    }

    fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    fn cancelled(&self) -> FfiFuture<()> {
        FfiFuture::new(self.cancel.clone().cancelled_owned())
    }

    fn cancel(&self) {
        self.cancel.cancel();
    }

    fn child(&self, change: Option<&str>) -> Result<Self, Failure> {
        let scope = match change {
            Some(change) => self.narrowed(change).map_err(|error| error.to_failure())?,
            None => self.scope.clone(),
        };
        Ok(Self { scope, cancel: self.cancel.child_token() })
    }
}
