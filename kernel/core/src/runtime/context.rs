//! The host's side of a call context.

use std::collections::BTreeMap;

use harness_abi::{Blob, CallContext, CallState, Failure, FfiFuture};
use harness_sdk::{Result, Scope};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde::de::value::MapDeserializer;
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

/// A scope's JSON, by its fields.
type Parts<'a> = BTreeMap<&'a str, &'a RawValue>;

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
    /// Reads only the parts that `change` has. The others, such as a long list of bars, are copied.
    fn narrowed(&self, change: &str) -> Result<Blob> {
        let changed: BTreeMap<String, IgnoredAny> = serde_json::from_str(change)?;
        let held: Parts<'_> = serde_json::from_slice(self.scope.bytes())?;
        let (touched, mut parts): (Parts<'_>, Parts<'_>) =
            held.into_iter().partition(|(name, _)| changed.contains_key(*name));
        let touched = Scope::deserialize(MapDeserializer::new(touched.into_iter()))?;
        let touched = serde_json::to_string(&touched.narrowed(serde_json::from_str(change)?)?)?;
        parts.extend(serde_json::from_str::<Parts<'_>>(&touched)?);
        Ok(Blob::new(serde_json::to_vec(&parts)?.into_boxed_slice()))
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
