//! The row's config.

use std::collections::BTreeMap;

use harness_sdk::prelude::*;

use crate::tenant::{Configured, Settings};

/// Where the server listens, and its limits.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct Config {
    /// An address and a port. Port 0 takes a free one.
    pub listen: String,
    /// An admin key. Without it, the first start makes one.
    pub api_key: Option<Secret>,
    /// The origins whose pages may call the API, such as `https://erp.example.com`.
    pub allow_origins: Vec<String>,
    /// The most bytes in a JSON body.
    #[schemars(range(min = 1024, max = 268_435_456))]
    pub max_body_bytes: usize,
    /// The most bytes in a multipart body.
    #[schemars(range(min = 1024, max = 268_435_456))]
    pub max_upload_bytes: usize,
    /// The most turns at once, of all tenants together.
    #[schemars(range(min = 1))]
    pub max_turns: usize,
    /// The most open connections. Further ones wait to be accepted.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_connections: usize,
    /// A turn is cancelled once it has waited this many seconds for an approval or an answer.
    #[schemars(range(min = 1, max = 31_536_000))]
    pub max_wait_s: u64,
    /// After a signal, running turns have this many seconds before they are cancelled.
    #[schemars(range(max = 86_400))]
    pub drain_s: u64,
    /// What holds for every tenant.
    pub defaults: Configured,
    /// What holds for one, by its id. What the API stores for it goes before this.
    pub tenants: BTreeMap<String, Configured>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:8080".into(),
            api_key: None,
            allow_origins: Vec::new(),
            max_body_bytes: 2 << 20,
            max_upload_bytes: 32 << 20,
            max_turns: 2000,
            max_connections: 10_000,
            max_wait_s: 3600,
            drain_s: 25,
            defaults: Configured::default(),
            tenants: BTreeMap::new(),
        }
    }
}

impl Config {
    pub fn check(&self) -> Result<()> {
        let is_unsendable = |key: &Secret| {
            key.expose().is_empty() || !key.expose().bytes().all(|it| it.is_ascii_graphic())
        };
        if self.api_key.as_ref().is_some_and(is_unsendable) {
            return Err(Error::config(
                "`api_key` is empty, or has a space or a character that is not ASCII",
            )
            .remedy("give a long random text, or leave it out to have one made"));
        }
        let is_origin = |text: &&String| {
            url::Url::parse(text).is_ok_and(|url| url.origin().ascii_serialization() == **text)
        };
        if let Some(unfit) = self.allow_origins.iter().find(|text| !is_origin(text)) {
            return Err(Error::config(format!(
                "`allow_origins` has {unfit:?}, which is no origin"
            ))
            .remedy("write it like `https://erp.example.com`, with no path or `/`"));
        }
        let mut all = self.tenants.values().chain([&self.defaults]);
        all.try_for_each(|it| Settings::from(it.clone()).check())
            .map_err(|error| error.recode(code::CONFIG))
    }
}
