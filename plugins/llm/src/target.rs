//! One configured model: the first, or a fallback.

use harness_sdk::prelude::*;
use harness_seams::llm::{Dispatch, Request, Route};
use http::{HeaderName, HeaderValue};

use crate::config::{Config, Fallback, Settings, given};
use crate::endpoint::{Endpoint, Key};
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
    settings: Settings,
}

impl Target {
    pub fn first(config: &Config, row: &str) -> Self {
        Self { may_guess: true, ..Self::new(String::new(), row.into(), config.first.clone()) }
    }

    pub fn fallback(&self, index: usize, fallback: &Fallback) -> Self {
        let name = format!("fallbacks[{index}]");
        match fallback {
            Fallback::Model(model) => {
                Self { name, settings: self.settings.for_model(model), ..self.clone() }
            }
            Fallback::Elsewhere(settings) => {
                let table = format!("{}.{name}", self.table);
                Self::new(name, table, Settings::clone(settings))
            }
        }
    }

    /// A provider that a listener chose. Nothing that was meant for this one's goes there.
    pub fn moved_to(&self, provider: &str) -> Self {
        let Settings { effort, temperature, .. } = self.settings.clone();
        let provider = Some(provider.into());
        let settings = Settings { provider, effort, temperature, ..Settings::default() };
        Self::new(self.name.clone(), self.table.clone(), settings)
    }

    fn new(name: String, table: String, settings: Settings) -> Self {
        let key_command = KeyCommand::of(&settings, &table);
        Self { name, key_command, table, may_guess: false, settings }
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
        self.endpoint(preset)?;
        self.check_headers()?;
        let model = given(settings.model.as_deref()).or(preset.model.as_deref());
        let model = model.ok_or_else(|| {
            Error::config(format!("no model is set, and provider `{}` has no default", preset.name))
                .remedy(self.advice("--model NAME", &format!("`{table}.model`")))
        })?;
        // A server on this machine has whatever window it was started with.
        let known = || preset.key.as_ref().and_then(|_| windows::of(model));
        Ok(Route::new(&preset.name, model)
            .context_window(settings.context_window.map(u64::from).or_else(known))
            .max_output_tokens(settings.max_output_tokens.map(u64::from))
            .endpoint(&self.name)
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
            Error::config("no provider is named, and no API key is in the environment").remedy(
                "set a key such as OPENAI_API_KEY or ANTHROPIC_API_KEY, \
                 or pass `--provider ollama` or `--base-url URL`",
            )
        })
    }

    /// All but a key that comes from a command.
    pub fn dispatch(&self, preset: &Preset, request: Request) -> Result<Dispatch> {
        let settings = &self.settings;
        let endpoint = self.endpoint(preset)?;
        let limit = request.header.route.max_output_tokens;
        let chosen = [
            ("effort", json!(given(settings.effort.as_deref()))),
            ("temperature", json!(settings.temperature)),
            ("max_output_tokens", json!(limit.or(settings.max_output_tokens.map(u64::from)))),
        ];
        let chosen = chosen.into_iter().filter(|(_, value)| !value.is_null());
        let mut options = endpoint.quirks;
        options.extend(chosen.map(|(key, value)| (key.to_owned(), value)));
        let headers = settings.headers.iter().flatten();
        let headers = headers.map(|(name, value)| (name.to_ascii_lowercase(), value.clone()));
        let mut body = settings.body.clone().unwrap_or_default();
        body.extend(settings.body_omit.iter().flatten().map(|name| (name.clone(), Value::Null)));
        Ok(Dispatch::new(request, endpoint.base_url)
            .api_key(endpoint.api_key)
            .key_source(endpoint.key_source)
            .headers(Vec::from_iter(headers))
            .body(body)
            .options(options))
    }

    fn endpoint(&self, preset: &Preset) -> Result<Endpoint> {
        let Self { settings, table, .. } = self;
        let base_url = given(settings.base_url.as_deref()).or(preset.base_url.as_deref());
        let base_url = base_url.ok_or_else(|| {
            Error::config(format!("provider `{}` needs a base URL", preset.name))
                .remedy(self.advice("--base-url URL", &format!("`{table}.base_url`")))
        })?;
        let key = match (settings.api_key(), &self.key_command) {
            (Some(key), _) => Key::Given(key),
            (None, Some(command)) => Key::Later(&command.source),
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
