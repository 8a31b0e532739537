//! Routes model requests to the configured provider's adapter.

mod endpoint;
mod presets;
mod router;

use std::num::NonZeroU64;

use harness_sdk::Secret;
use harness_sdk::prelude::*;
use harness_seams::llm::Llm;

use crate::router::Router;

/// Which model answers, and how.
#[derive(Deserialize, JsonSchema)]
struct Config {
    /// The provider, such as `openai`, `deepseek` or `ollama`. Default: a generic
    /// OpenAI-compatible server if `base_url` is set, else the first whose key is in the
    /// environment.
    provider: Option<String>,
    /// The model, by the provider's name for it.
    model: Option<String>,
    /// What precedes `/chat/completions`; it usually ends in `/v1`. Default: the provider's.
    base_url: Option<String>,
    /// The key. Default: the provider's environment variable.
    api_key: Option<Secret>,
    /// The model's window, in tokens.
    context_window: Option<NonZeroU64>,
    /// How hard the model reasons: `none`, `low`, `medium`, `high` or another level that it has.
    effort: Option<String>,
    /// The sampling temperature. Default: the provider's.
    #[schemars(range(min = 0, max = 2))]
    temperature: Option<f64>,
    /// The most tokens in one answer, reasoning included. Default: the provider's.
    max_output_tokens: Option<NonZeroU64>,
}

/// A setting without the space around it. A blank one, as an empty variable gives, is unset.
fn given(setting: Option<&str>) -> Option<&str> {
    setting.map(str::trim).filter(|text| !text.is_empty())
}

plugin! {
    name: "llm",
    config: Config,
    provides: [Llm],
    start: async |cx: Context, config| cx.provide::<Llm>(Arc::new(Router::new(config)?)),
}
