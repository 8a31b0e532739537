//! Chooses the route, and takes each request through the listeners to its adapter.

use harness_sdk::Secret;
use harness_sdk::prelude::*;
use harness_seams::llm::{Adapter, Adapters, Dispatch, Event, LlmProvider, LlmStream};
use harness_seams::llm::{Request, Route};

use crate::endpoint::{Endpoint, Overrides};
use crate::presets::{GENERIC, Preset, Presets};
use crate::{Config, given};

#[derive(Clone)]
pub(crate) struct Router {
    config: Arc<Config>,
    presets: Arc<Presets>,
}

#[async_trait]
impl LlmProvider for Router {
    async fn route(&self, cx: Context, (): ()) -> Result<Route> {
        self.configured_route(cx.row()).map_err(|error| in_row(&cx, error))
    }

    async fn stream(&self, cx: Context, request: Request) -> Result<Stream<Event>> {
        let (router, logged) = (self.clone(), request.clone());
        let send = move |cx, passed_on: Request| {
            let mut request = logged.clone();
            request.header.route = passed_on.header.route;
            router.clone().send(cx, request)
        };
        cx.waterfall::<LlmStream, _>(&request, send).await
    }
}

impl Router {
    pub fn new(config: Arc<Config>) -> Result<Self> {
        Ok(Self { config, presets: Arc::new(Presets::load()?) })
    }

    fn configured_route(&self, row: &str) -> Result<Route> {
        let preset = self.configured_preset(row)?;
        Endpoint::resolve(preset, &self.overrides(), row)?;
        let model = given(self.config.model.as_deref()).or(preset.model.as_deref());
        let model = model.ok_or_else(|| {
            Error::config(format!("no model is set, and provider `{}` has no default", preset.name))
                .remedy(format!("pass `--model NAME`, or set `{row}.model`"))
        })?;
        let window = self.config.context_window.map(u64::from);
        Ok(Route::new(&preset.name, model).context_window(window))
    }

    fn configured_preset(&self, row: &str) -> Result<&Preset> {
        match (given(self.config.provider.as_deref()), self.overrides()) {
            (Some(name), _) => self.presets.named(name),
            (None, Overrides { base_url: Some(_), .. }) => self.presets.named(GENERIC),
            // A guess could send the key to the wrong company.
            (None, Overrides { api_key: Some(_), .. }) => {
                Err(Error::config(format!("`{row}.api_key` is set, but not whose key it is"))
                    .remedy("pass `--provider NAME` or `--base-url URL`"))
            }
            (None, _) => self.presets.detect().ok_or_else(|| {
                Error::config("no provider is named, and no API key is in the environment").remedy(
                    "set a key such as OPENAI_API_KEY or DEEPSEEK_API_KEY, \
                     or pass `--provider ollama` or `--base-url URL`",
                )
            }),
        }
    }

    fn overrides(&self) -> Overrides<'_> {
        Overrides {
            base_url: given(self.config.base_url.as_deref()),
            api_key: given(self.config.api_key.as_ref().map(Secret::expose)),
        }
    }

    async fn send(self, cx: Context, request: Request) -> Result<Stream<Event>> {
        let placed = |error| in_row(&cx, error);
        let preset = self.presets.named(&request.header.route.provider).map_err(placed)?;
        let dispatch = self.dispatch(preset, request, cx.row()).map_err(placed)?;
        adapter(&cx, preset).await?.stream.call(&cx, &dispatch).await
    }

    fn dispatch(&self, preset: &Preset, request: Request, row: &str) -> Result<Dispatch> {
        // The configured URL and key belong to the configured provider alone.
        let configured = self.configured_preset(row).is_ok_and(|own| own.name == preset.name);
        let overrides = if configured { self.overrides() } else { Overrides::default() };
        let endpoint = Endpoint::resolve(preset, &overrides, row)?;
        let settings = [
            ("effort", json!(given(self.config.effort.as_deref()))),
            ("temperature", json!(self.config.temperature)),
            ("max_output_tokens", json!(self.config.max_output_tokens)),
        ];
        let settings = settings.into_iter().filter(|(_, value)| !value.is_null());
        let mut options = endpoint.quirks;
        options.extend(settings.map(|(key, value)| (key.to_owned(), value)));
        Ok(Dispatch::new(request, endpoint.base_url)
            .api_key(endpoint.api_key)
            .key_source(endpoint.key_source)
            .options(options))
    }
}

async fn adapter(cx: &Context, preset: &Preset) -> Result<Adapter> {
    let Preset { name, adapter: wanted, .. } = preset;
    let mut adapters = cx.list::<Adapters>().await?.into_iter().map(|listed| listed.item);
    adapters.find(|adapter| adapter.name == *wanted).ok_or_else(|| {
        let error =
            Error::config(format!("no plugin speaks `{wanted}`, as provider `{name}` needs"));
        in_row(cx, error.remedy("enable the row of that adapter, such as `llm-openai`"))
    })
}

fn in_row(cx: &Context, error: Error) -> Error {
    error.at(format_args!("row `{}`", cx.row()))
}
