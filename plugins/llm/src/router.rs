//! Takes each request through the listeners to its adapter.

use harness_accounts::DEFAULT;
use harness_sdk::Secret;
use harness_sdk::prelude::*;
use harness_seams::llm::error::AUTH;
use harness_seams::llm::{
    self, Account, Adapter, Adapters, Event, LlmProvider, LlmStream, Pick, Request, Route,
};
use harness_seams::models::Capability;
use harness_seams::session::Session;

use crate::accounts::Store;
use crate::choice::{Baseline, Choice, check_name};
use crate::config::Config;
use crate::endpoint::{Endpoint, Key};
use crate::key_command::KeyCommand;
use crate::presets::{Preset, Presets};
use crate::target::Target;

const REALTIME: &str = "openai-realtime";
const BUILD_IT: &str = "it is built on demand: in the checkout, run `cargo xtask run --provider local`, \
    or install it with `cargo xtask install --all`";

#[derive(Clone)]
pub(crate) struct Router {
    pub first: Arc<Target>,
    pub presets: Arc<Presets>,
    fallbacks: Arc<[Target]>,
    /// The models of the other capabilities.
    pub assistants: Arc<[Target]>,
    baseline: Arc<Baseline>,
}

#[async_trait]
impl LlmProvider for Router {
    async fn route(&self, cx: Context, (): ()) -> Result<Route> {
        let choice = Choice::read(&cx, &self.baseline).await?;
        let route = self.route_of(&choice).map_err(|error| match choice.provider.is_empty() {
            true => in_row(&cx, error),
            false => error.at("this session's `/model`, which `/model default` takes back"),
        })?;
        let preset = self.presets.named(&route.provider)?;
        if preset.in_process {
            adapter(&cx, preset, Capability::Chat).await?;
        }
        // A broken fallback is better found now than when it is needed.
        self.fallbacks_of(&cx, &choice)?;
        Ok(route)
    }

    async fn fallbacks(&self, cx: Context, (): ()) -> Result<Vec<Route>> {
        if self.fallbacks.is_empty() {
            return Ok(Vec::new());
        }
        self.fallbacks_of(&cx, &Choice::read(&cx, &self.baseline).await?)
    }

    async fn choose(&self, cx: Context, pick: Pick) -> Result<Route> {
        check_name(&pick.model, "a model")?;
        check_name(&pick.effort, "a level of effort")?;
        let before = Choice::read(&cx, &self.baseline).await?;
        let mut choice = before.clone();
        choice.set_effort(&pick.effort);
        if pick.provider.is_empty() && pick.model == DEFAULT {
            (choice.provider, choice.model) = Default::default();
        } else if !pick.provider.is_empty() || !pick.model.is_empty() {
            choice.provider.clone_from(&self.preset_of(&pick.provider, &before)?.name);
            choice.model = pick.model;
        }
        let route = self.route_of(&choice)?;
        adapter(&cx, self.presets.named(&route.provider)?, Capability::Chat).await?;
        self.fallbacks_of(&cx, &choice)?;
        if !choice.provider.is_empty() {
            choice.model.clone_from(&route.model);
        }
        if choice != before {
            cx.service::<Session>().log(&choice).await?;
        }
        Ok(route)
    }

    async fn providers(&self, _: Context, (): ()) -> Result<Vec<llm::Preset>> {
        let describe = |preset: &Preset| {
            let target = self.target_at(preset, "");
            let account = target.account(&self.presets, preset).ok().flatten();
            let address = target.address(preset, account.as_ref());
            let key = target.endpoint(&self.presets, preset).ok().and_then(|it| it.api_key);
            llm::Preset::new(&preset.name)
                .model(target.default_model(&self.presets, preset).unwrap_or_default())
                .base_url(address.unwrap_or_default())
                .key_variable(preset.key.as_deref().unwrap_or_default())
                .needs_key(preset.key.is_some() && address.is_some_and(|url| preset.is_home(url)))
                .has_key(key.is_some() || target.key_command.is_some())
                .in_process(preset.in_process)
        };
        Ok(self.presets.chatting().map(describe).collect())
    }

    async fn models(&self, cx: Context, account: Account) -> Result<Vec<String>> {
        let preset =
            self.preset_of(&account.provider, &Choice::read(&cx, &self.baseline).await?)?;
        if preset.in_process {
            adapter(&cx, preset, Capability::Chat).await?;
            return Ok(preset.model.iter().chain(&preset.others).cloned().collect());
        }
        let mut secrets = self.secrets();
        let (endpoint, headers) = if account.base_url.is_empty() {
            let target = self.target_at(preset, "");
            let mut endpoint = match account.api_key {
                Some(key) => self.endpoint_with(&target, preset, key)?,
                None => target.endpoint(&self.presets, preset)?,
            };
            if let Some(command) =
                target.key_command.as_ref().filter(|_| endpoint.api_key.is_none())
            {
                endpoint.api_key = Some(command.key(&cx, None).await?);
            }
            (endpoint, target.headers())
        } else {
            let in_url = crate::secrets::beside(&account.base_url, None);
            secrets.extend(in_url.map(|secret| Secret::from(secret.to_owned())));
            let key = account.api_key.map_or(Key::Absent, Key::Stored);
            (Endpoint::resolve(preset, &account.base_url, key, cx.row())?, Vec::new())
        };
        cx.unless_cancelled(preset.listing.fetch(&cx, &endpoint, headers, &secrets)).await?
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
    pub fn new(config: &Config, cx: &Context) -> Result<Self> {
        let first = Target::first(config, cx.row());
        let fallbacks = config.fallbacks.iter().enumerate();
        let fallbacks = fallbacks.map(|(index, each)| first.fallback(index, each)).collect();
        let presets = Arc::new(Presets::load(Store::new(&cx.folders().data))?);
        let baseline = Arc::new(Baseline::of(&config.first));
        let assistants = config
            .capabilities()
            .into_iter()
            .filter_map(|(capability, other)| Some(first.assistant(&presets, capability, other?)));
        let assistants = assistants.collect();
        Ok(Self { first: Arc::new(first), presets, fallbacks, assistants, baseline })
    }

    /// Every key that it holds or could use.
    pub fn secrets(&self) -> Vec<Secret> {
        let configured = self.targets().chain(&*self.assistants).flat_map(Target::secrets);
        crate::secrets::distinct(configured.chain(self.presets.keys()))
    }

    /// The command that gives the first model's key.
    pub fn key_command(&self) -> Option<Arc<KeyCommand>> {
        self.first.key_command.clone()
    }

    fn targets(&self) -> impl Iterator<Item = &Target> {
        std::iter::once(&*self.first).chain(&*self.fallbacks)
    }

    /// The provider that is named, or else the session's.
    fn preset_of(&self, name: &str, choice: &Choice) -> Result<&Preset> {
        match [name, &choice.provider].into_iter().find(|name| !name.is_empty()) {
            Some(name) => self.presets.named(name),
            None => self.first.preset(&self.presets),
        }
    }

    /// The settings for a model, or with no name for the provider's usual one: those written for
    /// that very model, else for another of the provider's, else none.
    fn target_at(&self, preset: &Preset, model: &str) -> Target {
        let there = || self.targets().filter(|target| self.is_at(target, &preset.name));
        let is_it =
            |target: &&Target| target.route(&self.presets).is_ok_and(|it| it.model == model);
        let moved = || self.first.moved_to(&preset.name);
        match there().find(is_it) {
            Some(target) => target.clone(),
            None if model.is_empty() => there().next().cloned().unwrap_or_else(moved),
            None => there().next().cloned().unwrap_or_else(moved).with_model(model),
        }
    }

    fn is_at(&self, target: &Target, provider: &str) -> bool {
        target.preset(&self.presets).is_ok_and(|own| own.name == provider)
    }

    /// The target's address, with a key that is to be tried there.
    fn endpoint_with(&self, target: &Target, preset: &Preset, key: Secret) -> Result<Endpoint> {
        let account = target.account(&self.presets, preset).ok().flatten();
        let address = target.address(preset, account.as_ref()).unwrap_or_default();
        Endpoint::resolve(preset, address, Key::Stored(key), "")
    }

    fn route_of(&self, choice: &Choice) -> Result<Route> {
        let route = match choice.provider.as_str() {
            "" => self.first.route(&self.presets)?,
            name => {
                self.target_at(self.presets.named(name)?, &choice.model).route(&self.presets)?
            }
        };
        Ok(if choice.effort.is_empty() { route } else { route.effort(&choice.effort) })
    }

    /// Whether the scope's session has chosen another provider than the configured one.
    pub async fn has_left(&self, cx: &Context) -> Result<bool> {
        Ok(self.leaves_first(&Choice::read(cx, &self.baseline).await?))
    }

    fn leaves_first(&self, choice: &Choice) -> bool {
        !choice.provider.is_empty() && !self.is_at(&self.first, &choice.provider)
    }

    /// Bare names follow the session's effort, and are left out once it has left their provider.
    fn fallbacks_of(&self, cx: &Context, choice: &Choice) -> Result<Vec<Route>> {
        let has_left = self.leaves_first(choice);
        let route = |target: &Target| {
            let place = |error: Error| error.at(format_args!("`{}.{}`", cx.row(), target.name));
            let route = target.route(&self.presets).map_err(place)?;
            let follows = target.is_sibling && !choice.effort.is_empty();
            Ok(if follows { route.effort(&choice.effort) } else { route })
        };
        self.fallbacks.iter().filter(|it| !(it.is_sibling && has_left)).map(route).collect()
    }

    async fn send(self, cx: Context, request: Request) -> Result<Stream<Event>> {
        let placed = |error| in_row(&cx, error);
        let route = &request.header.route;
        let preset = self.presets.named(&route.provider).map_err(placed)?;
        let configured = self.target(&route.endpoint).map_err(placed)?;
        let is_own = self.is_at(configured, &preset.name);
        let target = if is_own { configured } else { &configured.moved_to(&preset.name) };
        let mut dispatch = target.dispatch(&self.presets, preset, request).map_err(placed)?;
        let adapter = adapter(&cx, preset, target.capability).await?.stream;
        let pass = target.gate.enter(&cx).await?;
        let own = dispatch.api_key.take();
        let events = with_key(&cx, target, own, |key| {
            dispatch.api_key = key;
            adapter.call(&cx, &dispatch)
        });
        Ok(pass.through(&cx, events.await?))
    }

    fn target(&self, name: &str) -> Result<&Target> {
        self.targets().chain(&*self.assistants).find(|target| target.name == name).ok_or_else(
            || {
                Error::config(format!("there is no endpoint `{}`", name.escape_debug()))
                    .remedy("use a route that `llm` gave")
            },
        )
    }
}

/// Sends with the target's `own` key or its command's, and again if that was refused and has changed.
pub(crate) async fn with_key<T, R: Future<Output = Result<T>>>(
    cx: &Context,
    target: &Target,
    own: Option<Secret>,
    mut send: impl FnMut(Option<Secret>) -> R,
) -> Result<T> {
    let Some(command) = &target.key_command else { return send(own).await };
    let key = command.key(cx, None).await?;
    let refusal = match send(Some(key.clone())).await {
        Err(error) if error.is(AUTH) => error,
        answered => return answered,
    };
    let fresh = command.key(cx, Some(&key)).await?;
    if fresh == key { Err(refusal) } else { send(Some(fresh)).await }
}

pub(crate) async fn adapter(
    cx: &Context,
    preset: &Preset,
    capability: Capability,
) -> Result<Adapter> {
    let Preset { name, in_process, .. } = preset;
    let wanted = match capability {
        Capability::Realtime if *in_process => {
            return Err(Error::config(format!("provider `{name}` has no realtime models"))
                .remedy("choose one that speaks OpenAI's Realtime API"));
        }
        Capability::Realtime => REALTIME,
        _ => &preset.adapter,
    };
    let mut adapters = cx.list::<Adapters>().await?.into_iter().map(|listed| listed.item);
    adapters.find(|adapter| adapter.name == wanted).ok_or_else(|| {
        if *in_process {
            let cause =
                format!("provider `{name}` needs the plugin `llm-{name}`, which is not here");
            return Error::config(cause).remedy(BUILD_IT);
        }
        let error =
            Error::config(format!("no plugin speaks `{wanted}`, as provider `{name}` needs"));
        in_row(cx, error.remedy("enable the row of that adapter, such as `llm-openai`"))
    })
}

fn in_row(cx: &Context, error: Error) -> Error {
    error.at(format_args!("row `{}`", cx.row()))
}
