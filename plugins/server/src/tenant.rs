//! What can be set for each tenant.

use std::collections::BTreeMap;
use std::slice;

use harness_sdk::prelude::*;
use harness_seams::apis::Apis;
use harness_seams::records::path;
use harness_seams::tools::{Offered, Tools};
use harness_seams::turns::{COST_PER_DAY, Room, TOKENS_PER_DAY};

use crate::Server;
use crate::call::{ANONYMOUS, Owner};
use crate::fault::{if_there, invalid};

pub const SETTINGS: &str = "settings";
const REQUESTS_PER_MINUTE: u32 = 60_000;
const CONCURRENT_TURNS: u32 = 1000;

/// The API spells the keys in one way, and config files in another.
macro_rules! settings {
    ($($(#[$attribute:meta])* $field:ident: $type:ty,)*) => {
        /// A tenant's settings. What is absent is as the config has it.
        #[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase")]
        pub struct Settings {
            $($(#[$attribute])* #[serde(default, skip_serializing_if = "Option::is_none")] pub $field: Option<$type>,)*
        }

        #[derive(Clone, Default, Deserialize, JsonSchema)]
        pub struct Configured {
            $($(#[$attribute])* $field: Option<$type>,)*
        }

        impl From<Configured> for Settings {
            fn from(configured: Configured) -> Self {
                Self { $($field: configured.$field,)* }
            }
        }

        impl Settings {
            fn over(self, lower: Self) -> Self {
                Self { $($field: self.$field.or(lower.$field),)* }
            }
        }
    };
}

settings! {
    /// It is added to the system prompt.
    #[schemars(length(max = 100_000))]
    prompt: String,
    /// The only tools that the model may have: names, or their start and a `*`. Default: all.
    #[schemars(length(max = 1000))]
    tools: Vec<String>,
    /// Where each imported API is for this tenant, by the API's name.
    api_targets: BTreeMap<String, String>,
    /// The most requests in a minute. Default: 60000.
    requests_per_minute: u32,
    /// The most turns at once. Default: 1000.
    concurrent_turns: u32,
    /// The most of one user. Default: no more limit.
    concurrent_turns_per_user: u32,
    /// The most US dollars for models in a UTC day. Default: no limit.
    #[schemars(range(min = 0))]
    cost_per_day: f64,
    /// The most tokens, in and out, in a UTC day. Default: no limit.
    tokens_per_day: u64,
}

impl Settings {
    /// The stored ones, then the configured ones, then the defaults.
    pub async fn of(server: &Server, tenant: &str) -> Result<Self> {
        let configured = server.config.tenants.get(tenant).cloned().unwrap_or_default();
        Ok(Self::stored(server, tenant)
            .await?
            .over(configured.into())
            .over(server.config.defaults.clone().into()))
    }

    pub async fn stored(server: &Server, tenant: &str) -> Result<Self> {
        let stored = server.records().get(path([SETTINGS, tenant])).await?;
        Ok(stored.map(crate::stored::read).transpose()?.unwrap_or_default())
    }

    pub fn rate(&self) -> u32 {
        self.requests_per_minute.unwrap_or(REQUESTS_PER_MINUTE)
    }

    pub fn room(&self) -> Room {
        let (tenant, user) =
            (self.concurrent_turns.unwrap_or(CONCURRENT_TURNS), self.concurrent_turns_per_user);
        Room::new().tenant(u64::from(tenant)).user(user.map(u64::from))
    }

    /// Its limits for a day.
    pub fn budget(&self) -> Scope {
        let mut scope = Scope::default();
        scope.limits.extend(self.cost_per_day.map(|dollars| (COST_PER_DAY.into(), dollars)));
        scope
            .limits
            .extend(self.tokens_per_day.map(|tokens| (TOKENS_PER_DAY.into(), tokens as f64)));
        scope
    }

    /// Calls that were meant for a misspelt name would go to the API's usual target.
    pub async fn check_apis(&self, server: &Server) -> Result<()> {
        let Some(targets) = &self.api_targets else { return Ok(()) };
        let known = if_there(server.cx.service::<Apis>().list(()).await)?;
        match targets.keys().find(|name| known.iter().all(|api| api.name != **name)) {
            Some(name) => Err(invalid(format!(
                "there is a target for the API `{name:.80}`, which is not imported"
            ))
            .remedy(
                match Vec::from_iter(known.iter().map(|api| &*api.name)).join(", ") {
                    names if names.is_empty() => "import it first".into(),
                    names => format!("these are: {names}"),
                },
            )),
            None => Ok(()),
        }
    }

    /// A misspelt name would withhold its tool, and nobody would be told.
    pub async fn check_tools(&self, server: &Server, tenant: &str) -> Result<()> {
        let Some(keys) = &self.tools else { return Ok(()) };
        let owner = Owner { tenant: tenant.into(), user: ANONYMOUS.into() };
        let all = server.within(owner.scope())?.service::<Tools>().survey(()).await?;
        let all = all.into_iter().map(|it| Offered::new(it.name).full_name(it.full_name));
        let all = Vec::from_iter(all);
        let is_idle = |key: &&String| !all.iter().any(|it| it.is_among(slice::from_ref(key)));
        let Some(key) = keys.iter().find(is_idle) else { return Ok(()) };
        let names = all.iter().flat_map(|tool| [tool.name.as_str(), &tool.full_name]);
        let remedy = match harness_schema::nearest(key, names) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "`GET /api/tools` lists them; import an API before naming its tools".into(),
        };
        Err(invalid(format!("`tools` has `{key:.80}`, which fits no tool")).remedy(remedy))
    }

    pub fn check(&self) -> Result<()> {
        let is_fit = |url: url::Url| {
            ["http", "https"].contains(&url.scheme())
                && url.username().is_empty()
                && url.password().or(url.query()).or(url.fragment()).is_none()
        };
        match self
            .api_targets
            .iter()
            .flatten()
            .find(|(_, target)| !url::Url::parse(target).is_ok_and(is_fit))
        {
            Some((name, _)) => Err(invalid(format!(
                "the target of the API `{name:.80}` is no plain http or https URL"
            ))
            .remedy(
                "write it like `https://erp.example.com/api`, with no user, password or query",
            )),
            None => Ok(()),
        }
    }
}
