//! Takes each request through the listeners to its adapter.

use harness_sdk::Secret;
use harness_sdk::prelude::*;
use harness_seams::llm::error::AUTH;
use harness_seams::llm::{Adapter, Adapters, Event, LlmProvider, LlmStream, Request, Route};

use crate::config::Config;
use crate::key_command::KeyCommand;
use crate::presets::{Preset, Presets};
use crate::target::Target;

#[derive(Clone)]
pub(crate) struct Router {
    first: Arc<Target>,
    fallbacks: Arc<[Target]>,
    presets: Arc<Presets>,
}

#[async_trait]
impl LlmProvider for Router {
    async fn route(&self, cx: Context, (): ()) -> Result<Route> {
        let route = self.first.route(&self.presets).map_err(|error| in_row(&cx, error))?;
        // A broken fallback is better found now than when it is needed.
        self.fallbacks(cx, ()).await?;
        Ok(route)
    }

    async fn fallbacks(&self, cx: Context, (): ()) -> Result<Vec<Route>> {
        let route = |target: &Target| {
            let place = |error: Error| error.at(format_args!("`{}.{}`", cx.row(), target.name));
            target.route(&self.presets).map_err(place)
        };
        self.fallbacks.iter().map(route).collect()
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
    pub fn new(config: &Config, row: &str) -> Result<Self> {
        let first = Target::first(config, row);
        let fallbacks = config.fallbacks.iter().enumerate();
        let fallbacks = fallbacks.map(|(index, each)| first.fallback(index, each)).collect();
        Ok(Self { first: Arc::new(first), fallbacks, presets: Arc::new(Presets::load()?) })
    }

    /// Every key that it holds or could use.
    pub fn secrets(&self) -> Vec<Secret> {
        let configured = self.targets().flat_map(Target::secrets);
        crate::secrets::distinct(configured.chain(self.presets.keys()))
    }

    /// The command that gives the first model's key.
    pub fn key_command(&self) -> Option<Arc<KeyCommand>> {
        self.first.key_command.clone()
    }

    fn targets(&self) -> impl Iterator<Item = &Target> {
        std::iter::once(&*self.first).chain(&*self.fallbacks)
    }

    async fn send(self, cx: Context, request: Request) -> Result<Stream<Event>> {
        let placed = |error| in_row(&cx, error);
        let route = &request.header.route;
        let preset = self.presets.named(&route.provider).map_err(placed)?;
        let configured = self.target(&route.endpoint).map_err(placed)?;
        let is_own = configured.preset(&self.presets).is_ok_and(|own| own.name == preset.name);
        let target = if is_own { configured } else { &configured.moved_to(&preset.name) };
        let mut dispatch = target.dispatch(preset, request).map_err(placed)?;
        let adapter = adapter(&cx, preset).await?.stream;
        let Some(command) = &target.key_command else { return adapter.call(&cx, &dispatch).await };

        dispatch.api_key = Some(command.key(&cx, None).await?);
        let refusal = match adapter.call(&cx, &dispatch).await {
            Err(error) if error.is(AUTH) => error,
            answered => return answered,
        };
        // It may have expired.
        let fresh = Some(command.key(&cx, dispatch.api_key.as_ref()).await?);
        if fresh == dispatch.api_key {
            return Err(refusal);
        }
        adapter.call(&cx, &dispatch.api_key(fresh)).await
    }

    fn target(&self, name: &str) -> Result<&Target> {
        self.targets().find(|target| target.name == name).ok_or_else(|| {
            Error::config(format!("there is no endpoint `{}`", name.escape_debug()))
                .remedy("use a route that `llm` gave")
        })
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
