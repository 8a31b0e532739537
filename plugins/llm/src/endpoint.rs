//! Where a provider's requests go, and with which key.

use harness_accounts::WANTS;
use harness_sdk::Secret;
use harness_sdk::prelude::*;
use harness_seams::http::shown;
use http::Uri;
use serde_json::Map;

use crate::presets::Preset;

/// Ends the remedy for a lack that a conversation can make good.
pub(crate) const SETUP: &str = "or run `harness` alone, where `/setup` asks for it";

const STORED: &str = "the account of `/setup`";

/// Where the key comes from.
pub(crate) enum Key<'a> {
    Given(&'a str),
    /// From the provider's account.
    Stored(Secret),
    /// From this command, when a request is sent.
    Later(&'a str),
    /// From the preset's variable, if it has one.
    Variable,
    Absent,
}

#[derive(Default)]
pub(crate) struct Endpoint {
    pub base_url: String,
    pub is_at_home: bool,
    pub api_key: Option<Secret>,
    pub key_source: String,
    pub quirks: Map<String, Value>,
}

impl Endpoint {
    /// `table` is where its settings are, for messages.
    pub fn resolve(preset: &Preset, base_url: &str, key: Key<'_>, table: &str) -> Result<Self> {
        check_url(base_url)?;
        let at_home = preset.is_home(base_url);

        let setting = format!("`{table}.api_key`");
        let is_required = at_home && preset.key.is_some() && !matches!(key, Key::Later(_));
        let (key, key_source) = match (key, &preset.key) {
            (Key::Given(key), _) => (Some(key.to_owned()), setting.clone()),
            (Key::Stored(key), _) => (Some(key.expose().to_owned()), STORED.into()),
            (Key::Later(command), _) => (None, format!("the output of {command}")),
            (Key::Variable, Some(variable)) => (preset.key_from_environment(), variable.clone()),
            _ => (None, setting.clone()),
        };
        match &key {
            Some(key) => check_key(key, &key_source)?,
            None if is_required => {
                return Err(Error::config(format!("provider `{}` needs an API key", preset.name))
                    .remedy(format!("set {key_source} in the environment, or {setting}; {SETUP}"))
                    .details(json!({ WANTS: "key", "provider": preset.name })));
            }
            None => {}
        }

        let mut quirks = preset.quirks.clone();
        if at_home {
            quirks.extend(preset.home_quirks.clone());
        }
        Ok(Self {
            base_url: base_url.into(),
            is_at_home: at_home,
            api_key: key.map(Secret::from),
            key_source,
            quirks,
        })
    }
}

pub(crate) fn check_url(url: &str) -> Result<()> {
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

pub(crate) fn check_key(key: &str, source: &str) -> Result<()> {
    let Some(index) = key.chars().position(|c| !c.is_ascii_graphic() && c != ' ') else {
        return Ok(());
    };
    let position = index + 1;
    Err(Error::config(format!("character {position} of the key in {source} can't go in a header"))
        .remedy("copy the key again: it has a line break, or a character that is not ASCII"))
}
