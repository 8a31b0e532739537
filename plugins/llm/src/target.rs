//! One configured model: the first, or a fallback.

use harness_accounts::{DEFAULT, WANTS};
use harness_sdk::prelude::*;
use harness_seams::llm::{Dispatch, Request, Route};
use http::{HeaderName, HeaderValue};

use crate::accounts::Account;
use crate::config::{Config, Fallback, Settings, given};
use crate::endpoint::{Endpoint, Key, SETUP};
use crate::key_command::KeyCommand;
use crate::presets::{GENERIC, Preset, Presets};
use crate::windows;

#[derive(Clone)]
pub(crate) struct Target {
    /// What `Route::endpoint` calls it.
    pub name: String,
    pub key_command: Option<Arc<KeyCommand>>,
    /// Where its provider is set, for messages: `llm` or `llm.fallbacks[0]`.
    table: String,
    /// Whether the environment may choose its provider, or lend it a key unasked.
    may_guess: bool,
    /// It is a bare name among the fallbacks, and so shares the first model's provider.
    pub is_sibling: bool,
    settings: Settings,
}

impl Target {
    pub fn first(config: &Config, row: &str) -> Self {
        Self { may_guess: true, ..Self::new(String::new(), row.into(), config.first.clone()) }
    }

    pub fn fallback(&self, index: usize, fallback: &Fallback) -> Self {
        let name = format!("fallbacks[{index}]");
        match fallback {
            Fallback::Model(model) => Self { name, is_sibling: true, ..self.with_model(model) },
            Fallback::Elsewhere(settings) => {
                let table = format!("{}.{name}", self.table);
                Self::new(name, table, Settings::clone(settings))
            }
        }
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
        Self::new(self.name.clone(), self.table.clone(), settings)
    }

    fn new(name: String, table: String, settings: Settings) -> Self {
        let key_command = KeyCommand::of(&settings, &table);
        Self { name, key_command, table, may_guess: false, is_sibling: false, settings }
    }

    /// Its keys, also those that its command has given so far.
    pub fn secrets(&self) -> impl Iterator<Item = String> {
        let given = self.key_command.iter().flat_map(|command| command.given());
        crate::secrets::of(&self.settings).map(String::from).chain(given)
    }

    /// Fails if no request could be sent along it.
    pub fn route(&self, presets: &Presets) -> Result<Route> {
        let Self { settings, table, .. } = self;
        let preset = self.preset(presets)?;
        self.endpoint(presets, preset)?;
        self.check_headers()?;
        let model = given(settings.model.as_deref()).map(String::from);
        let model = model.or_else(|| self.default_model(presets, preset));
        let model = model.ok_or_else(|| {
            Error::config(format!("no model is set, and provider `{}` has no default", preset.name))
                .remedy(self.advice("--model NAME", &format!("`{table}.model`")))
                .details(json!({ WANTS: "model", "provider": preset.name }))
        })?;
        // A server on this machine has whatever window it was started with.
        let known = || preset.key.as_ref().and_then(|_| windows::of(&model));
        Ok(Route::new(&preset.name, &model)
            .context_window(settings.context_window.map(u64::from).or_else(known))
            .max_output_tokens(settings.max_output_tokens.map(u64::from))
            .endpoint(&self.name)
            .effort(given(settings.effort.as_deref()).unwrap_or_default())
            .no_tools(settings.supports_tools == Some(false))
            .no_media(settings.supports_media == Some(false)))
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
                    "run `harness` alone, where `/setup` sets one up; or set a key such as \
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
        let mut body = settings.body.clone().unwrap_or_default();
        body.extend(settings.body_omit.iter().flatten().map(|name| (name.clone(), Value::Null)));
        Ok(Dispatch::new(request, endpoint.base_url)
            .api_key(endpoint.api_key)
            .key_source(endpoint.key_source)
            .headers(self.headers())
            .body(body)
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
