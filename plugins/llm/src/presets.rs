//! The known providers, which `presets.toml` lists.

use std::collections::BTreeMap;

use harness_sdk::prelude::*;
use harness_seams::models::Capability;
use serde_json::Map;

use crate::accounts::Store;
use crate::listing::Listing;

/// The preset for a base URL that comes without a provider's name.
pub(crate) const GENERIC: &str = "openai-compatible";

pub(crate) struct Presets {
    pub all: Vec<Preset>,
    /// What the user has stored for them.
    pub accounts: Store,
}

/// One provider. The head of `presets.toml` explains the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Preset {
    pub name: String,
    #[serde(default)]
    pub adapter: String,
    #[serde(default)]
    pub in_process: bool,
    #[serde(default)]
    pub blind: bool,
    pub window: Option<u64>,
    #[serde(default)]
    pub brief: bool,
    #[serde(default)]
    pub others: Vec<String>,
    #[serde(default)]
    pub models: BTreeMap<Capability, String>,
    pub base_url: Option<String>,
    pub key: Option<String>,
    pub model: Option<String>,
    #[serde(default)]
    pub quirks: Map<String, Value>,
    #[serde(default)]
    pub home_quirks: Map<String, Value>,
    #[serde(default)]
    pub listing: Listing,
}

impl Presets {
    pub fn load(accounts: Store) -> Result<Self> {
        #[derive(Deserialize)]
        struct File {
            preset: Vec<Preset>,
        }
        let File { preset: all } = toml::from_str(include_str!("presets.toml"))?;
        Ok(Self { all, accounts })
    }

    pub fn named(&self, name: &str) -> Result<&Preset> {
        self.all.iter().find(|preset| preset.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names = self.all.iter().map(|preset| preset.name.as_str());
            let remedy = match harness_schema::nearest(name, names.clone()) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!("use one of {}", Vec::from_iter(names).join(", ")),
            };
            Error::config(format!("there is no provider `{}`", name.escape_debug())).remedy(remedy)
        })
    }

    /// What their variables and their accounts hold.
    pub fn keys(&self) -> impl Iterator<Item = String> {
        let stored = self.accounts.all().flat_map(|account| {
            let key = account.api_key.as_ref().map(Secret::expose);
            let secrets = crate::secrets::beside(&account.base_url, None).chain(key);
            Vec::from_iter(secrets.map(String::from))
        });
        self.all.iter().filter_map(Preset::key_from_environment).chain(stored)
    }

    /// The first whose key is in the environment, or else the first with an account.
    pub fn detect(&self) -> Option<&Preset> {
        let keyed = self.chatting().find(|preset| preset.key_from_environment().is_some());
        keyed.or_else(|| self.chatting().find(|preset| self.accounts.path(&preset.name).exists()))
    }

    /// Those that have chat models.
    pub fn chatting(&self) -> impl Iterator<Item = &Preset> {
        self.all.iter().filter(|preset| !preset.adapter.is_empty())
    }
}

impl Preset {
    pub fn is_home(&self, base_url: &str) -> bool {
        self.base_url.as_deref() == Some(base_url.trim_end_matches('/'))
    }

    /// What its variable holds, unless that is blank.
    pub fn key_from_environment(&self) -> Option<String> {
        let key = std::env::var_os(self.key.as_ref()?)?;
        Some(key.to_string_lossy().trim().to_owned()).filter(|key| !key.is_empty())
    }
}
