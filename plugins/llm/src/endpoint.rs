//! Where a provider's requests go, and with which key.

use harness_sdk::Secret;
use harness_sdk::prelude::*;
use harness_seams::http::shown;
use http::Uri;
use serde_json::Map;

use crate::presets::Preset;

/// What the user set in place of the preset's own URL and key.
#[derive(Default)]
pub(crate) struct Overrides<'a> {
    pub base_url: Option<&'a str>,
    pub api_key: Option<&'a str>,
}

pub(crate) struct Endpoint {
    pub base_url: String,
    pub api_key: Option<Secret>,
    pub key_source: String,
    pub quirks: Map<String, Value>,
}

impl Endpoint {
    /// `row` is the router's own, for messages.
    pub fn resolve(preset: &Preset, overrides: &Overrides<'_>, row: &str) -> Result<Self> {
        let name = &preset.name;
        let base_url = overrides.base_url.or(preset.base_url.as_deref()).ok_or_else(|| {
            Error::config(format!("provider `{name}` needs a base URL"))
                .remedy(format!("pass `--base-url URL`, or set `{row}.base_url`"))
        })?;
        check_url(base_url)?;
        let at_home = preset.base_url.as_deref() == Some(base_url.trim_end_matches('/'));

        let setting = format!("`{row}.api_key`");
        let (key, key_source) = match (overrides.api_key, &preset.key) {
            (None, Some(variable)) => (preset.key_from_environment(), variable.clone()),
            (key, _) => (key.map(str::to_owned), setting.clone()),
        };
        match &key {
            Some(key) => check_key(key, &key_source)?,
            None if at_home && preset.key.is_some() => {
                return Err(Error::config(format!("provider `{name}` needs an API key"))
                    .remedy(format!("set {key_source} in the environment, or {setting}")));
            }
            None => {}
        }

        let mut quirks = preset.quirks.clone();
        if at_home {
            quirks.extend(preset.home_quirks.clone());
        }
        Ok(Self { base_url: base_url.into(), api_key: key.map(Secret::from), key_source, quirks })
    }
}

fn check_url(url: &str) -> Result<()> {
    let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    let fault = match url.parse::<Uri>() {
        _ if !matches!(scheme.as_deref(), Some("http" | "https")) => {
            "does not start with http:// or https://"
        }
        Ok(uri) if uri.host().is_none_or(str::is_empty) => "has no host",
        Ok(uri) if !has_valid_port(&uri) => "has a port that is not a number up to 65535",
        Ok(_) => return Ok(()),
        Err(_) => "is not a valid URL",
    };
    Err(Error::config(format!("the base URL `{}` {fault}", shown(url).escape_debug()))
        .remedy("write it like `https://example.com/v1` or `http://localhost:8000/v1`"))
}

/// `Uri` takes any text for a port, and then reports none.
fn has_valid_port(uri: &Uri) -> bool {
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    uri.port_u16().is_some() || uri.host().is_some_and(|host| authority.ends_with(host))
}

fn check_key(key: &str, source: &str) -> Result<()> {
    let Some(index) = key.chars().position(|c| !c.is_ascii_graphic() && c != ' ') else {
        return Ok(());
    };
    let position = index + 1;
    Err(Error::config(format!("character {position} of the key in {source} can't go in a header"))
        .remedy("copy the key again: it has a line break, or a character that is not ASCII"))
}
