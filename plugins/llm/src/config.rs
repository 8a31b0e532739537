//! What the user can set.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};

use harness_sdk::Secret;
use harness_sdk::prelude::*;
use harness_seams::models::Capability;
use serde_json::Map;

use crate::presets::Presets;

/// Which model answers, and how.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Config {
    #[serde(flatten)]
    pub first: Settings,
    /// The models to try, in order, when this one has failed for good.
    #[serde(default)]
    pub fallbacks: Vec<Other>,
    /// The model for summaries and extraction. Default: the chat model.
    cheap: Option<Other>,
    /// The model that describes images. With it, the chat model counts as blind unless
    /// `supports_media` is true.
    vision: Option<Other>,
    /// The model that turns text into vectors. Default: `hashed`.
    embedding: Option<Other>,
    /// The model that orders documents for a query.
    rerank: Option<Other>,
    /// The model that chooses among labels.
    classifier: Option<Other>,
    /// The model that turns speech into text.
    transcription: Option<Other>,
    /// The model that turns text into speech.
    speech: Option<Other>,
    /// The model of `harness realtime`.
    realtime: Option<Other>,
    /// The model that makes images.
    image: Option<Other>,
    /// The model that makes videos.
    video: Option<Other>,
}

impl Config {
    /// Every capability but the chat.
    pub fn capabilities(&self) -> [(Capability, Option<&Other>); 10] {
        [
            (Capability::Cheap, &self.cheap),
            (Capability::Vision, &self.vision),
            (Capability::Embedding, &self.embedding),
            (Capability::Rerank, &self.rerank),
            (Capability::Classifier, &self.classifier),
            (Capability::Transcription, &self.transcription),
            (Capability::Speech, &self.speech),
            (Capability::Realtime, &self.realtime),
            (Capability::Image, &self.image),
            (Capability::Video, &self.video),
        ]
        .map(|(capability, other)| {
            let is_blank = |it: &&Other| matches!(it, Other::Name(name) if name.trim().is_empty());
            (capability, other.as_ref().filter(|it| !is_blank(it)))
        })
    }

    pub fn has_vision(&self) -> bool {
        self.capabilities()
            .iter()
            .any(|(capability, other)| *capability == Capability::Vision && other.is_some())
    }

    /// A table that did not parse arrives as a name. It is not shown, since it may hold a key.
    pub fn check_names(&self, row: &str) -> Result<()> {
        let is_odd = |other: &Other| matches!(other, Other::Name(name) if name.contains(['{', '[', '=', '"']));
        match self.capabilities().into_iter().find(|(_, other)| other.is_some_and(is_odd)) {
            Some((capability, _)) => Err(Error::config(format!(
                "`{row}.{}` is neither a name nor a table",
                capability.name()
            ))
            .remedy("write a table as TOML: `{ provider = \"NAME\", model = \"NAME\" }`")),
            None => Ok(()),
        }
    }

    /// The keys that are set, and that are meant for the first model's provider alone.
    pub fn ties(&self, presets: &Presets) -> Vec<String> {
        let first = &self.first;
        let keys = [
            ("base_url", given(first.base_url.as_deref()).is_some()),
            ("api_key", first.api_key().is_some()),
            ("api_key_command", first.api_key_command.is_some()),
            ("headers", first.headers.is_some()),
            ("body", first.body.is_some()),
            ("body_omit", first.body_omit.is_some()),
            ("fallbacks", self.fallbacks.iter().any(|it| matches!(it, Other::Name(_)))),
            (
                "cheap",
                matches!(&self.cheap, Some(Other::Name(name)) if presets.named(name).is_err()),
            ),
        ];
        keys.into_iter().filter(|(_, is_set)| *is_set).map(|(key, _)| key.into()).collect()
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Other {
    /// For a fallback, another model at the same provider. For a capability, a provider; `cheap`
    /// takes either.
    Name(String),
    /// A model with a provider, key, URL and headers of its own.
    Elsewhere(Box<Settings>),
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
pub(crate) struct Settings {
    /// The provider, such as `anthropic`, `deepseek` or `ollama`. Default: a generic
    /// OpenAI-compatible server if `base_url` is set, else the first whose key is in the
    /// environment, else the first with a stored account.
    pub provider: Option<String>,
    /// The model, by the provider's name for it.
    pub model: Option<String>,
    /// What precedes `/chat/completions`, `/responses` or `/messages`; it usually ends in `/v1`.
    /// Default: the provider's.
    pub base_url: Option<String>,
    /// The key. Default: what `api_key_command` prints, else the one that `/setup` stored, else
    /// the provider's environment variable.
    pub api_key: Option<Secret>,
    /// A command that prints the key: a line for `sh`, or a program and its arguments.
    pub api_key_command: Option<CommandLine>,
    /// Seconds that this command may take. Default: 30.
    pub api_key_timeout_s: Option<NonZeroU32>,
    /// Further headers for each request. They replace the adapter's own of the same name.
    pub headers: Option<BTreeMap<String, Secret>>,
    /// Further fields for each request's body. They replace the adapter's own.
    pub body: Option<Map<String, Value>>,
    /// Fields to leave out of each request's body.
    pub body_omit: Option<Vec<String>>,
    /// The model's window, in tokens. Default: known for the main hosted models.
    pub context_window: Option<NonZeroU64>,
    /// How hard the model reasons: `none`, `low`, `medium`, `high` or another level that it has.
    pub effort: Option<String>,
    /// The sampling temperature. Default: the provider's.
    #[schemars(range(min = 0, max = 2))]
    pub temperature: Option<f64>,
    /// The most tokens in one answer, reasoning included. Default: the provider's.
    pub max_output_tokens: Option<NonZeroU64>,
    /// Whether the model can call tools. Default: true.
    pub supports_tools: Option<bool>,
    /// Whether the model can read images and PDFs. Default: true.
    pub supports_media: Option<bool>,
    /// Whether the model is so small that it does better with a short prompt and four tools.
    /// Default: true for `local`.
    pub brief: Option<bool>,
    /// The only tools that the model is offered, or `["*"]`. Default: all, or those four.
    pub tools: Option<Vec<String>>,
    /// The most requests at once; more wait their turn. Default: no limit.
    pub concurrency: Option<NonZeroU32>,
    /// For `embedding` and `rerank`: the most texts in one request. Default: 256 and 1,000.
    pub batch_size: Option<NonZeroU32>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum CommandLine {
    Shell(String),
    Words(Vec<String>),
}

impl Settings {
    /// The same, less what describes the model itself.
    pub fn for_model(&self, model: &str) -> Self {
        Self {
            model: Some(model.into()),
            context_window: None,
            supports_tools: None,
            supports_media: None,
            ..self.clone()
        }
    }

    pub fn api_key(&self) -> Option<&str> {
        given(self.api_key.as_ref().map(Secret::expose))
    }
}

/// A setting without the space around it. A blank one, as an empty variable gives, is unset.
pub(crate) fn given(setting: Option<&str>) -> Option<&str> {
    setting.map(str::trim).filter(|text| !text.is_empty())
}
