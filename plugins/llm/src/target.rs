//! One configured model: the first, a fallback, or that of another capability.

use std::num::NonZeroU32;

use harness_accounts::{DEFAULT, WANTS};
use harness_sdk::prelude::*;
use harness_seams::llm::{Dispatch, Request, Route};
use harness_seams::models::{Access, Capability};
use http::{HeaderName, HeaderValue};

use crate::accounts::Account;
use crate::config::{Config, Other, Settings, given};
use crate::endpoint::{Endpoint, Key, SETUP};
use crate::gate::Gate;
use crate::key_command::KeyCommand;
use crate::presets::{GENERIC, Preset, Presets};
use crate::windows;

/// What a small model is offered. The last is there only in plan mode.
const FEW_TOOLS: [&str; 5] = ["read_file", "write_file", "edit_file", "bash", "present_plan"];

#[derive(Clone)]
pub(crate) struct Target {
    /// What `Route::endpoint` calls it.
    pub name: String,
    pub key_command: Option<Arc<KeyCommand>>,
    /// Where its provider is set, for messages: `llm` or `llm.fallbacks[0]`.
    table: String,
    /// Whether the environment may choose its provider, or lend it a key unasked.
    may_guess: bool,
    /// It is a bare model's name, and so shares the first model's provider.
    pub is_sibling: bool,
    /// There is a vision model, so it counts as blind unless it says otherwise.
    seems_blind: bool,
    pub capability: Capability,
    pub gate: Gate,
    settings: Settings,
}

impl Target {
    pub fn first(config: &Config, row: &str) -> Self {
        Self {
            may_guess: true,
            seems_blind: config.has_vision(),
            ..Self::new(String::new(), row.into(), config.first.clone())
        }
    }

    pub fn fallback(&self, index: usize, fallback: &Other) -> Self {
        let name = format!("fallbacks[{index}]");
        match fallback {
            Other::Name(model) => Self { name, is_sibling: true, ..self.with_model(model) },
            Other::Elsewhere(settings) => {
                let table = format!("{}.{name}", self.table);
                Self {
                    seems_blind: self.seems_blind,
                    ..Self::new(name, table, Settings::clone(settings))
                }
            }
        }
    }

    /// The model of another capability.
    pub fn assistant(&self, presets: &Presets, capability: Capability, other: &Other) -> Self {
        let name = capability.name();
        let table = format!("{}.{name}", self.table);
        let own = |settings| Self::new(name.clone(), table.clone(), settings);
        let target = match other {
            Other::Elsewhere(settings) => own(Settings::clone(settings)),
            // That vendor has seen the conversation. Any other name must be a provider's, so that a
            // slip sends nothing to the wrong one.
            Other::Name(model)
                if capability == Capability::Cheap && presets.named(model).is_err() =>
            {
                let mut sibling = Self { name, is_sibling: true, ..self.with_model(model) };
                sibling.settings.effort = None;
                sibling
            }
            Other::Name(provider) => {
                own(Settings { provider: Some(provider.clone()), ..Settings::default() })
            }
        };
        Self { capability, ..target }
    }

    /// Another model at the same provider.
    pub fn with_model(&self, model: &str) -> Self {
        Self { settings: self.settings.for_model(model), ..self.clone() }
    }

    /// A provider that a listener or the person chose. Nothing that was meant for this one's goes there.
    pub fn moved_to(&self, provider: &str) -> Self {
        let Settings { effort, temperature, .. } = self.settings.clone();
        let provider = Some(provider.into());
        let settings = Settings { provider, effort, temperature, ..Settings::default() };
        Self {
            capability: self.capability,
            seems_blind: self.seems_blind,
            ..Self::new(self.name.clone(), self.table.clone(), settings)
        }
    }

    fn new(name: String, table: String, settings: Settings) -> Self {
        let key_command = KeyCommand::of(&settings, &table);
        let (capability, gate) = (Capability::Chat, Gate::new(settings.concurrency));
        Self {
            name,
            key_command,
            table,
            may_guess: false,
            is_sibling: false,
            seems_blind: false,
            capability,
            gate,
            settings,
        }
    }

    pub fn concurrency(&self) -> Option<NonZeroU32> {
        self.settings.concurrency
    }

    /// The provider that is named, if it is no preset. For a capability it may be a plugin's backend.
    pub fn stranger(&self, presets: &Presets) -> Option<&str> {
        given(self.settings.provider.as_deref()).filter(|name| presets.named(name).is_err())
    }

    /// Its keys, also those that its command has given so far.
    pub fn secrets(&self) -> impl Iterator<Item = String> {
        let given = self.key_command.iter().flat_map(|command| command.given());
        crate::secrets::of(&self.settings).map(String::from).chain(given)
    }

    /// Fails if no request could be sent along it.
    pub fn route(&self, presets: &Presets) -> Result<Route> {
        let settings = &self.settings;
        let preset = self.preset(presets)?;
        if preset.adapter.is_empty() {
            return Err(Error::config(format!(
                "provider `{}` has no models for `{}`",
                preset.name,
                self.capability.name()
            ))
            .remedy("choose another; it serves other capabilities"));
        }
        self.endpoint(presets, preset)?;
        self.check_headers()?;
        let model = self.model(presets, preset)?;
        let brief = settings.brief.unwrap_or(preset.brief);
        let few = || FEW_TOOLS.into_iter().filter(|_| brief).map(String::from).collect();
        let tools = settings.tools.clone().unwrap_or_else(few);
        // A server on this machine has whatever window it was started with.
        let known = || preset.key.as_ref().and_then(|_| windows::of(&model)).or(preset.window);
        Ok(Route::new(&preset.name, &model)
            .context_window(settings.context_window.map(u64::from).or_else(known))
            .max_output_tokens(settings.max_output_tokens.map(u64::from))
            .endpoint(&self.name)
            .effort(given(settings.effort.as_deref()).unwrap_or_default())
            .no_tools(settings.supports_tools == Some(false) || settings.tools == Some(Vec::new()))
            .tools(if tools.iter().any(|name| name == "*") { Vec::new() } else { tools })
            .brief(brief)
            .sole(self.capability != Capability::Chat)
            .no_media(preset.blind || !settings.supports_media.unwrap_or(!self.seems_blind)))
    }

    /// For a backend. It has all but a key that comes from a command.
    pub fn access(&self, presets: &Presets) -> Result<Access> {
        let settings = &self.settings;
        self.check_headers()?;
        let (model, endpoint) = if self.stranger(presets).is_some() {
            let base_url = settings.base_url.clone().unwrap_or_default();
            let (api_key, key_source) =
                (settings.api_key.clone(), format!("`{}.api_key`", self.table));
            let endpoint = Endpoint { base_url, api_key, key_source, ..Endpoint::default() };
            (settings.model.clone().unwrap_or_default(), endpoint)
        } else {
            let preset = self.preset(presets)?;
            let endpoint = self.endpoint(presets, preset)?;
            (self.model(presets, preset)?, endpoint)
        };
        let mut options = endpoint.quirks;
        options.extend(settings.batch_size.map(|size| ("batch_size".to_owned(), json!(size))));
        Ok(Access::new()
            .model(model)
            .table(&self.table)
            .base_url(endpoint.base_url)
            .api_key(endpoint.api_key)
            .key_source(endpoint.key_source)
            .headers(self.headers())
            .body(self.body())
            .options(options))
    }

    fn model(&self, presets: &Presets, preset: &Preset) -> Result<String> {
        let usual = || match (self.capability, preset.models.get(&self.capability)) {
            (_, Some(model)) => Some(model.clone()),
            (
                Capability::Chat | Capability::Cheap | Capability::Vision | Capability::Classifier,
                _,
            ) => self.default_model(presets, preset),
            _ => None,
        };
        given(self.settings.model.as_deref()).map(String::from).or_else(usual).ok_or_else(|| {
            Error::config(format!("no model is set, and provider `{}` has no default", preset.name))
                .remedy(self.advice("--model NAME", &format!("`{}.model`", self.table)))
                .details(json!({ WANTS: "model", "provider": preset.name }))
        })
    }

    fn body(&self) -> serde_json::Map<String, Value> {
        let mut body = self.settings.body.clone().unwrap_or_default();
        body.extend(
            self.settings.body_omit.iter().flatten().map(|name| (name.clone(), Value::Null)),
        );
        body
    }

    pub fn preset<'a>(&self, presets: &'a Presets) -> Result<&'a Preset> {
        let Self { settings, table, .. } = self;
        if let Some(name) = given(settings.provider.as_deref()) {
            return presets.named(name);
        }
        if given(settings.base_url.as_deref()).is_some() {
            return presets.named(GENERIC);
        }
        // A guess could send the key, or the conversation, to the wrong company.
        if !self.may_guess {
            return Err(Error::config(format!("`{table}` does not say where its model is"))
                .remedy(
                    "give it `provider` or `base_url`; for the same provider, write the name alone",
                ));
        }
        let key = settings.api_key().map(|_| "api_key");
        if let Some(key) = key.or(self.key_command.as_ref().map(|_| "api_key_command")) {
            return Err(Error::config(format!("`{table}.{key}` is set, but not whose key it is"))
                .remedy("pass `--provider NAME` or `--base-url URL`"));
        }
        presets.detect().ok_or_else(|| {
            Error::config("no provider is named, and no API key is in the environment")
                .remedy(
                    "pass `--provider local` for a small model on this machine, which needs no key; \
                     or run `harness` alone, where `/setup` sets one up; or set a key such as \
                     OPENAI_API_KEY or ANTHROPIC_API_KEY, or pass `--provider ollama` or \
                     `--base-url URL`",
                )
                .details(json!({ WANTS: "provider" }))
        })
    }

    /// All but a key that comes from a command.
    pub fn dispatch(
        &self,
        presets: &Presets,
        preset: &Preset,
        request: Request,
    ) -> Result<Dispatch> {
        let settings = &self.settings;
        let endpoint = self.endpoint(presets, preset)?;
        let effort =
            given(Some(&request.header.route.effort)).or(given(settings.effort.as_deref()));
        let limit = request.header.route.max_output_tokens;
        let chosen = [
            ("effort", json!(effort.filter(|level| *level != DEFAULT))),
            ("temperature", json!(settings.temperature)),
            ("max_output_tokens", json!(limit.or(settings.max_output_tokens.map(u64::from)))),
        ];
        let chosen = chosen.into_iter().filter(|(_, value)| !value.is_null());
        let mut options = endpoint.quirks;
        options.extend(chosen.map(|(key, value)| (key.to_owned(), value)));
        Ok(Dispatch::new(request, endpoint.base_url)
            .api_key(endpoint.api_key)
            .key_source(endpoint.key_source)
            .headers(self.headers())
            .body(self.body())
            .options(options))
    }

    pub fn headers(&self) -> Vec<(String, Secret)> {
        let headers = self.settings.headers.iter().flatten();
        headers.map(|(name, value)| (name.to_ascii_lowercase(), value.clone())).collect()
    }

    /// The configured address, else the account's, else the preset's.
    pub fn address<'a>(
        &'a self,
        preset: &'a Preset,
        account: Option<&'a Account>,
    ) -> Option<&'a str> {
        let stored = account.map(|account| account.base_url.as_str());
        given(self.settings.base_url.as_deref()).or(stored).or(preset.base_url.as_deref())
    }

    pub fn default_model(&self, presets: &Presets, preset: &Preset) -> Option<String> {
        let stored = self.account(presets, preset).ok().flatten().map(|account| account.model);
        stored.filter(|model| !model.is_empty()).or_else(|| preset.model.clone())
    }

    /// The provider's account, unless the config gives a key of its own or another address.
    pub fn account(&self, presets: &Presets, preset: &Preset) -> Result<Option<Account>> {
        if self.settings.api_key().is_some() || self.key_command.is_some() {
            return Ok(None);
        }
        let configured = given(self.settings.base_url.as_deref());
        let account = presets.accounts.get(&preset.name)?;
        Ok(account.filter(|account| configured.is_none_or(|url| account.is_at(url))))
    }

    pub fn endpoint(&self, presets: &Presets, preset: &Preset) -> Result<Endpoint> {
        let Self { settings, table, .. } = self;
        if preset.in_process {
            return Ok(Endpoint::default());
        }
        let account = self.account(presets, preset)?;
        let base_url = self.address(preset, account.as_ref()).ok_or_else(|| {
            let remedy = self.advice("--base-url URL", &format!("`{table}.base_url`"));
            Error::config(format!("provider `{}` needs a base URL", preset.name))
                .remedy(format!("{remedy}; {SETUP}"))
                .details(json!({ WANTS: "address", "provider": preset.name }))
        })?;
        // A variable's key was never meant for an address that only the account knows.
        let is_stored_away =
            given(settings.base_url.as_deref()).is_none() && !preset.is_home(base_url);
        let stored = account.as_ref().and_then(|account| account.api_key.clone());
        let key = match (settings.api_key(), &self.key_command, stored) {
            (Some(key), ..) => Key::Given(key),
            (_, Some(command), _) => Key::Later(&command.source),
            (.., Some(key)) => Key::Stored(key),
            _ if is_stored_away => Key::Absent,
            _ if self.may_guess || given(settings.provider.as_deref()).is_some() => Key::Variable,
            _ => Key::Absent,
        };
        Endpoint::resolve(preset, base_url, key, table)
    }

    fn check_headers(&self) -> Result<()> {
        for (name, value) in self.settings.headers.iter().flatten() {
            // A bad name is not shown: it may be a whole header, secret and all.
            let fault = if HeaderName::try_from(name).is_err() {
                "a name".into()
            } else if HeaderValue::try_from(value.expose()).is_err() {
                format!("the value of `{name}`")
            } else {
                continue;
            };
            let cause = format!("{fault} in `{}.headers` can't go in a header", self.table);
            return Err(Error::config(cause)
                .remedy("write it like `headers = { x-team = \"search\" }`, with no line break"));
        }
        Ok(())
    }

    /// Flags reach only the first model.
    fn advice(&self, flag: &str, setting: &str) -> String {
        if self.may_guess {
            format!("pass `{flag}`, or set {setting}")
        } else {
            format!("set {setting}")
        }
    }
}
