//! The row's config, and how its lists name tools.

use std::collections::BTreeMap;
use std::time::Duration;

use harness_sdk::prelude::*;
use harness_seams::tools::Deferral;

use crate::tool::Tool;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct Config {
    /// Tools that the model is not offered: names, full names, or their start and a `*`.
    #[schemars(extend("x-accumulate" = true))]
    pub disabled: Vec<String>,
    /// Tools whose every call needs approval, whatever rule allows it. Named as in `disabled`.
    #[schemars(extend("x-accumulate" = true))]
    pub always_ask: Vec<String>,
    /// Whether tools leave the request, to be found by a search. A key is a server's name, or names
    /// tools as in `disabled`. The most exact key counts.
    pub deferral: BTreeMap<String, Deferral>,
    /// Guards that must answer before any call runs. If one is absent, every call is denied.
    #[schemars(extend("x-accumulate" = true))]
    pub guards: Vec<String>,
    /// How many milliseconds a call's claims, policies and guards may take, or a predicate on a tool.
    #[schemars(range(min = 1, max = 3_600_000))]
    pub check_timeout_ms: u64,
    /// How many seconds a call may run, unless its tool sets a limit of its own. 0 means no limit.
    #[schemars(range(max = 31_536_000))]
    pub timeout_s: u64,
    /// A result longer than this many bytes is cut, whichever tool gave it.
    #[schemars(range(min = 1000))]
    pub max_result_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            disabled: Vec::new(),
            always_ask: Vec::new(),
            deferral: BTreeMap::new(),
            guards: Vec::new(),
            check_timeout_ms: 15_000,
            timeout_s: 300,
            max_result_bytes: 200_000,
        }
    }
}

/// How exactly a key names a tool, loosest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// By this many of its first bytes.
    Start(usize),
    Name,
    FullName,
}

impl Config {
    pub fn check_timeout(&self) -> Duration {
        Duration::from_millis(self.check_timeout_ms)
    }

    /// Overrides what the tool says of itself.
    pub fn apply(&self, row: &str, mut tool: Tool) -> Tool {
        let is_in = |keys: &[String]| keys.iter().any(|key| fit(key, &tool).is_some());
        let (is_disabled, asks) = (is_in(&self.disabled), is_in(&self.always_ask));
        let fitting =
            self.deferral.iter().filter_map(|(key, to)| Some((deferral_fit(key, &tool)?, *to)));
        let chosen = fitting.max_by(|one, other| one.0.cmp(&other.0));
        if let Some((_, deferral)) = chosen.filter(|_| !tool.is_discovery) {
            tool.deferral = deferral;
        }
        tool.offered.always_asks |= asks;
        if is_disabled {
            tool.withheld = Some(format!("`{row}.disabled` names it"));
        }
        tool
    }
}

pub fn fit(key: &str, tool: &Tool) -> Option<Fit> {
    let full_name = &tool.offered.full_name;
    let mut names = tool.names().chain(tool.contested_name.as_deref());
    match key.strip_suffix('*') {
        Some(start) => names.any(|name| name.starts_with(start)).then_some(Fit::Start(start.len())),
        None if key == full_name && !key.is_empty() => Some(Fit::FullName),
        None => names.any(|name| name == key).then_some(Fit::Name),
    }
}

pub fn deferral_fit(key: &str, tool: &Tool) -> Option<Fit> {
    let is_its_server = tool.is_sourced() && key == tool.namespace.name;
    fit(key, tool).or(is_its_server.then_some(Fit::Start(key.len())))
}
