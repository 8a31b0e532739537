//! The host's side of a call context.

use std::sync::Arc;

use harness_abi::{Blob, CallContext, CallState, Failure, FfiFuture};
use harness_sdk::{Result, Scope};
use tokio_util::sync::CancellationToken;

/// A context with an empty scope, which nothing else can cancel.
pub fn root_context() -> CallContext {
    let (scope, cancel) = (Arc::default(), CancellationToken::new());
    CallContext::new(State { scope, json: Blob::new("{}"), cancel })
}

struct State {
    scope: Arc<Scope>,
    json: Blob,
    cancel: CancellationToken,
}

impl State {
    fn narrowed(&self, change: &str) -> Result<(Arc<Scope>, Blob)> {
        let scope = self.scope.narrowed(serde_json::from_str(change)?)?;
        let json = Blob::new(serde_json::to_vec(&scope)?);
        Ok((Arc::new(scope), json))
    }
}

impl CallState for State {
    fn scope(&self) -> Blob {
        self.json.clone()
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
        let (scope, json) = match change {
            Some(change) => self.narrowed(change).map_err(|error| error.to_failure())?,
            None => (self.scope.clone(), self.json.clone()),
        };
        Ok(Self { scope, json, cancel: self.cancel.child_token() })
    }
}
