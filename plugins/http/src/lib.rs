//! A streaming HTTP client.

mod client;
mod exchange;
mod explain;
mod proxy;
mod tls;
mod untrusted;
mod upgrade;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use harness_sdk::prelude::*;
use harness_seams::http::Http;

use crate::client::Client;

/// How long a request may wait, and whom it trusts.
#[derive(Deserialize, JsonSchema)]
struct Config {
    /// Seconds allowed for connecting, TLS included. Default: 15.
    connect_timeout_s: Option<NonZeroU32>,
    /// Seconds that a server may stay silent, before or during its answer. Default: 600.
    idle_timeout_s: Option<NonZeroU32>,
    /// A PEM file of certificate authorities to trust, besides the platform's.
    ca_file: Option<PathBuf>,
}

impl Config {
    fn connect_timeout(&self) -> Duration {
        Duration::from_secs(self.connect_timeout_s.map_or(15, u32::from).into())
    }

    /// Long by default: a model on a CPU may read a prompt for minutes before its first byte.
    fn idle_timeout(&self) -> Duration {
        Duration::from_secs(self.idle_timeout_s.map_or(600, u32::from).into())
    }
}

plugin! {
    name: "http",
    config: Config,
    provides: [Http],
    runtime: tokio,
    start: async |cx: Context, config: Arc<Config>| {
        let roots = config.ca_file.as_deref().map(tls::read_roots).transpose()?;
        cx.provide::<Http>(Arc::new(Client::new(config, roots.unwrap_or_default())))
    },
}
