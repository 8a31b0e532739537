//! A row's plugin on the other machine.

use std::time::Duration;

use harness_sdk::Service;
use harness_sdk::abi::Envelope;
use harness_sdk::prelude::*;

use crate::{Link, Location, Open, Opened, Place};

/// A plugin that starts on another machine at the first call, and stops when this one unloads.
pub struct Far {
    place: Place,
    open: Open,
}

impl Far {
    /// Stands for `plugin`, which provides `S`. Nothing connects yet.
    pub async fn new<S: Service>(
        cx: &Context,
        place: &Place,
        plugin: &str,
        config: Value,
    ) -> Result<Self> {
        let location = cx.service::<Link>().locate(place.clone()).await?;
        let key = fastrand::u64(..1 << 53);
        cx.on_unload(async move |cx| cx.service::<Link>().close(key).await)?;
        let open = Open::new(key, location.exec, plugin, S::NAME, config);
        Ok(Self { place: place.clone(), open })
    }

    /// Where it is now. A reload of row `link` can change that.
    pub async fn locate(&self, cx: &Context) -> Result<Location> {
        cx.service::<Link>().locate(self.place.clone()).await
    }

    /// Makes sure that it runs.
    pub async fn open(&self, cx: &Context) -> Result<(Location, Opened)> {
        let (location, mut open) = (self.locate(cx).await?, self.open.clone());
        open.exec.clone_from(&location.exec);
        Ok((location, cx.service::<Link>().open(open).await?))
    }
}

impl Opened {
    /// Passes a call on, unread.
    pub async fn call(self, cx: &Context, method: &str, request: Envelope) -> Result<Envelope> {
        Error::from_reply(self.service.into_raw().call(cx.raw().clone(), method, request).await)
    }

    /// The same, for a call that takes no work, and on which its caller may have no time limit.
    pub async fn ask(self, cx: &Context, method: &str, request: Envelope) -> Result<Envelope> {
        let patience = Duration::from_secs(self.patience_s);
        promptly(cx, patience, method, self.call(cx, method, request)).await
    }
}

/// Gives up on a far side that sends signs of life, but no answer to `what`.
pub async fn promptly<T>(
    cx: &Context,
    patience: Duration,
    what: &str,
    answer: impl Future<Output = Result<T>>,
) -> Result<T> {
    cx.timeout(patience, answer).await.map_err(|_| {
        let cause = format!("the other machine gave no answer to `{what}` for {patience:?}");
        Error::new(code::TIMEOUT, cause)
            .remedy("check its load and its mounts; or raise `connect_timeout_s` in row `link`")
    })?
}
