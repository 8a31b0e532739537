//! `/model`.

use harness_accounts::DEFAULT;
use harness_sdk::prelude::*;
use harness_seams::llm::{Llm, Pick, Preset, Route};
use harness_seams::questions::{Choice, is_attended};
use harness_seams::slash::Reply;

use crate::catalog::{Catalog, choose};
use crate::{defaults, name, word_and_save};

const USAGE: &str = "/model [PROVIDER/]NAME [--save]";

pub async fn run(cx: Context, catalog: Arc<Catalog>, rest: String) -> Result<Reply> {
    let (word, saves) = word_and_save(&rest, USAGE)?;
    Ok(defaults::reply(change(cx, catalog, word, saves).await?, saves))
}

/// An empty `word` has the person asked. If they dismiss that, nothing is said.
pub async fn change(
    cx: Context,
    catalog: Arc<Catalog>,
    word: String,
    saves: bool,
) -> Result<String> {
    let llm = cx.service::<Llm>();
    if word.is_empty() && saves {
        return defaults::save_model(&cx, &llm.route(()).await?).await;
    }
    let chooser = Chooser::new(&cx, &catalog).await?;
    let mut pick = chooser.parse(&word).await;
    if pick.model.is_empty() && is_attended(&cx).await? {
        match chooser.ask(pick.provider).await? {
            Some(chosen) => pick = chosen,
            None => return Ok(String::new()),
        }
    } else if word.is_empty() {
        let route = llm.route(()).await?;
        return Ok(format!("The model is {}. {USAGE} chooses another.", describe(&route)));
    }
    let route =
        llm.choose(pick.clone()).await.map_err(|error| chooser.advise(error, &word, &pick))?;
    let next = match saves {
        true => defaults::save_model(&cx, &route).await.unwrap_or_else(defaults::not_saved),
        false if pick.model == DEFAULT => String::new(),
        false => "/model --save makes it the default.".into(),
    };
    Ok(format!("The model is now {}.\n{next}", describe(&route)).trim_end().into())
}

pub async fn complete(cx: Context, catalog: Arc<Catalog>) -> Result<Vec<Choice>> {
    let chooser = Chooser::new(&cx, &catalog).await?;
    let mut names = catalog.known(&chooser.provider);
    if names.is_empty() {
        names.push(chooser.model.clone());
    }
    names.retain(|name| !name.is_empty());
    let others = chooser
        .others(&chooser.provider)
        .map(|preset| Choice::new(format!("{}/{}", preset.name, preset.model)));
    let own = [
        Choice::new(DEFAULT).detail("Go back to the configured model"),
        Choice::new("--save").detail("Make this session's model the default"),
    ];
    Ok(names.into_iter().map(Choice::new).chain(others).chain(own).collect())
}

fn describe(route: &Route) -> String {
    match route.context_window {
        Some(tokens) => format!("{} (window: {}k tokens)", name(route), tokens / 1000),
        None => format!("{} (window unknown)", name(route)),
    }
}

struct Chooser<'a> {
    cx: &'a Context,
    catalog: &'a Catalog,
    presets: Vec<Preset>,
    /// The session's, each empty if it is not known.
    provider: String,
    model: String,
}

impl<'a> Chooser<'a> {
    async fn new(cx: &'a Context, catalog: &'a Catalog) -> Result<Self> {
        let llm = cx.service::<Llm>();
        let (provider, model) = match llm.route(()).await {
            Ok(route) => (route.provider, route.model),
            Err(error) => (error.details["provider"].as_str().unwrap_or("").into(), String::new()),
        };
        Ok(Self { cx, catalog, presets: llm.providers(()).await?, provider, model })
    }

    /// What precedes a slash is a provider if one has that name, unless the whole is a model of the
    /// present provider, as `anthropic/claude-opus-5` is at OpenRouter.
    async fn parse(&self, word: &str) -> Pick {
        let (head, model) = word.split_once('/').unwrap_or((word, ""));
        let preset = self.presets.iter().find(|preset| preset.name.eq_ignore_ascii_case(head));
        match preset {
            Some(preset) if model.is_empty() || !self.has_model(word).await => {
                Pick::new().provider(&preset.name).model(model)
            }
            _ => Pick::new().model(word),
        }
    }

    async fn has_model(&self, name: &str) -> bool {
        let mut names = self.catalog.known(&self.provider);
        let has_slashes = self.model.is_empty() || self.model.contains('/');
        if names.is_empty() && has_slashes && !self.provider.is_empty() {
            names = self.catalog.fetch(self.cx, &self.provider).await.unwrap_or_default();
        }
        name == self.model || names.iter().any(|each| each == name)
    }

    /// Begins with the models of `provider`, or else of the present one.
    async fn ask(&self, mut provider: String) -> Result<Option<Pick>> {
        if provider.is_empty() {
            provider.clone_from(&self.provider);
        }
        loop {
            let preset = self.presets.iter().find(|preset| preset.name == provider);
            let preset = preset.ok_or_else(|| {
                Error::config("no provider is set up").remedy("`/setup` sets one up")
            })?;
            let usual = if provider == self.provider { &self.model } else { &preset.model };
            let (text, mut names) = match self.catalog.fetch(self.cx, &provider).await {
                Ok(names) => (format!("Which model of {provider}?"), names),
                Err(error) if error.is(code::CONFIG) => return Err(set_up_first(error, &provider)),
                Err(error) if self.cx.is_cancelled() => return Err(error),
                Err(error) => {
                    let text =
                        format!("{provider} gave no list: {}. Type a model's name.", error.message);
                    (text, Vec::new())
                }
            };
            if !usual.is_empty() && !names.contains(usual) {
                names.insert(0, usual.clone());
            }
            let is_present = |name: &String| provider == self.provider && *name == self.model;
            let models = names
                .iter()
                .map(|it| Choice::new(it).detail(if is_present(it) { "in use" } else { "" }));
            let others = self
                .others(&provider)
                .map(|it| Choice::new(format!("{}/", it.name)).detail("another provider"));
            let choices = models.chain(others).collect();
            let Some(word) = choose(self.cx, text, choices, usual).await? else { return Ok(None) };
            let pick = match names.contains(&word) {
                true => Pick::new().model(word),
                false => self.parse(&word).await,
            };
            if !pick.model.is_empty() {
                let is_bare = pick.provider.is_empty() && pick.model != DEFAULT;
                return Ok(Some(if is_bare { pick.provider(provider) } else { pick }));
            }
            provider = pick.provider;
        }
    }

    /// Those besides `provider` that have been set up, or have a key.
    fn others(&self, provider: &str) -> impl Iterator<Item = &Preset> {
        let is_ready =
            |preset: &&Preset| preset.has_key || !preset.needs_key && !preset.model.is_empty();
        self.presets.iter().filter(is_ready).filter(move |preset| preset.name != provider)
    }

    fn advise(&self, error: Error, word: &str, pick: &Pick) -> Error {
        let error = match error.details[harness_accounts::WANTS].as_str() {
            Some("model") => return error.remedy(format!("write `/model {}/NAME`", pick.provider)),
            Some(_) => set_up_first(error, &pick.provider),
            None => return error,
        };
        if pick.provider.is_empty() || pick.model.is_empty() || !self.model.contains('/') {
            return error;
        }
        let (remedy, here) = (error.remedy.clone().unwrap_or_default(), &self.provider);
        error.remedy(format!("{remedy}; for a model of {here}, write `/model {here}/{word}`"))
    }
}

fn set_up_first(error: Error, provider: &str) -> Error {
    match error.details.get(harness_accounts::WANTS) {
        Some(_) => {
            error.remedy(format!("`{}` sets it up", format!("/setup {provider}").trim_end()))
        }
        None => error,
    }
}
