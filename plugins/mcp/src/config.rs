//! The row's config.

use std::collections::BTreeMap;
use std::time::Duration;

use harness_mcp_contract::server::Server;
use harness_sdk::prelude::*;

/// The MCP servers, and the limits that they share.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct Config {
    /// The servers, by name.
    pub servers: BTreeMap<String, Server>,
    /// How many seconds the first turn waits for servers whose tools are not in the cache.
    #[schemars(range(min = 0, max = 3600))]
    pub wait_s: f64,
    /// How many seconds a server may take to start and list its tools, unless it sets its own limit.
    #[schemars(range(min = 1, max = 3600))]
    pub startup_timeout_s: u64,
    /// How many seconds a call may go without an answer or progress, unless its server sets its own
    /// limit.
    #[schemars(range(min = 1, max = 31_536_000))]
    pub timeout_s: u64,
    /// Of a longer result the model gets the start and the end, and the whole is saved for it to read.
    #[schemars(range(min = 1000))]
    pub max_result_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            servers: BTreeMap::new(),
            wait_s: 5.0,
            startup_timeout_s: 60,
            timeout_s: 300,
            max_result_bytes: 40_000,
        }
    }
}

impl Config {
    pub fn wait(&self) -> Duration {
        Duration::try_from_secs_f64(self.wait_s).unwrap_or_default()
    }
}
