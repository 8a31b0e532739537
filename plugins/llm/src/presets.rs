//! The known providers, which `presets.toml` lists.

use harness_sdk::prelude::*;
use serde_json::Map;

/// The preset for a base URL that comes without a provider's name.
pub(crate) const GENERIC: &str = "openai-compatible";

#[derive(Deserialize)]
pub(crate) struct Presets {
    #[serde(rename = "preset")]
    all: Vec<Preset>,
}

/// One provider. The head of `presets.toml` explains the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Preset {
    pub name: String,
    pub adapter: String,
    pub base_url: Option<String>,
    pub key: Option<String>,
    pub model: Option<String>,
    #[serde(default)]
    pub quirks: Map<String, Value>,
    #[serde(default)]
    pub home_quirks: Map<String, Value>,
}

impl Presets {
    pub fn load() -> Result<Self> {
        Ok(toml::from_str(include_str!("presets.toml"))?)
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

    /// What their variables hold.
    pub fn keys(&self) -> impl Iterator<Item = String> {
        self.all.iter().filter_map(Preset::key_from_environment)
    }

    /// The first whose key is in the environment.
    pub fn detect(&self) -> Option<&Preset> {
        self.all.iter().find(|preset| preset.key_from_environment().is_some())
    }
}

impl Preset {
    /// What its variable holds, unless that is blank.
    pub fn key_from_environment(&self) -> Option<String> {
        let key = std::env::var_os(self.key.as_ref()?)?;
        Some(key.to_string_lossy().trim().to_owned()).filter(|key| !key.is_empty())
    }
}
