//! A row's plugin on the other machine.

use harness_sdk::Service;
use harness_sdk::abi::Envelope;
use harness_sdk::prelude::*;

use crate::{Link, Location, Open, Opened, Place};

/// A plugin that starts on another machine at the first call, and stops when this one unloads.
pub struct Far {
    /// Where it is.
    pub location: Location,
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
        let open = Open::new(key, location.exec.clone(), plugin, S::NAME, config);
        Ok(Self { location, open })
    }

    /// Makes sure that it runs.
    pub async fn open(&self, cx: &Context) -> Result<Opened> {
        cx.service::<Link>().open(self.open.clone()).await
    }
}

impl Opened {
    /// Passes a call on, unread.
    pub async fn call(self, cx: &Context, method: &str, request: Envelope) -> Result<Envelope> {
        Error::from_reply(self.service.into_raw().call(cx.raw().clone(), method, request).await)
    }
}
