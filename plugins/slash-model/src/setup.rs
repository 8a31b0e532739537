//! `/setup`: a provider, its address and key, a try of those, and a model. Nothing is stored before
//! the last answer.

use std::time::Duration;

use harness_accounts::{Accounts, Saved};
use harness_sdk::prelude::*;
use harness_seams::http::shown;
use harness_seams::llm::{Account, Llm, Pick, Preset};
use harness_seams::questions::{Choice, Question, is_attended};
use harness_seams::slash::Reply;

use crate::catalog::{Catalog, choose};
use crate::{defaults, name};

const PATIENCE: Duration = Duration::from_secs(15);
const WHICH: &str =
    "Which provider? `local` needs no key. Your own servers, and any other URL, come last.";
/// The code of an error that only unwinds the walk.
const DISMISSED: &str = "dismissed";

pub async fn run(cx: Context, catalog: Arc<Catalog>, provider: String) -> Result<Reply> {
    if !is_attended(&cx).await? {
        return Err(Error::new(code::UNAVAILABLE, "`/setup` asks questions, and nobody is there")
            .remedy("run `harness` on a terminal, or give a key in the environment"));
    }
    Ok(walk(&cx, &catalog, &provider).await?.unwrap_or_else(|| "Nothing was changed.".into()))
}

pub async fn complete(cx: Context, _: Arc<Catalog>) -> Result<Vec<Choice>> {
    Ok(cx.service::<Llm>().providers(()).await?.iter().map(offer).collect())
}

/// `provider` may be empty. Gives none if a question was dismissed.
pub async fn walk(cx: &Context, catalog: &Catalog, provider: &str) -> Result<Option<Reply>> {
    let steps = async {
        let preset = preset(cx, provider).await?;
        let mut setup = Setup { cx, address: preset.base_url.clone(), preset, key: None };
        if setup.preset.in_process {
            let model = setup.ask_model(catalog.fetch(cx, &setup.preset.name).await?).await?;
            return setup.adopt(model, Vec::new()).await;
        }
        if !setup.preset.needs_key {
            setup.ask_address().await?;
        }
        setup.offer_key().await?;
        let names = setup.try_out(catalog).await?;
        let model = setup.ask_model(names).await?;
        setup.save(model).await
    };
    match steps.await {
        Err(error) if error.is(DISMISSED) => Ok(None),
        reply => reply.map(Some),
    }
}

async fn preset(cx: &Context, name: &str) -> Result<Preset> {
    let mut presets = cx.service::<Llm>().providers(()).await?;
    if !presets.iter().any(|preset| preset.has_key) {
        presets.sort_by_key(|preset| !preset.in_process);
    }
    let at = match presets.iter().position(|preset| preset.name.eq_ignore_ascii_case(name)) {
        Some(at) => at,
        None if name.is_empty() => {
            let choices = Vec::from_iter(presets.iter().map(offer));
            answered(Question::new(WHICH).choices(choices).pick(cx).await?)?
        }
        // What was typed is not repeated, since it may be a key.
        None => {
            let error = Error::new(code::INVALID, "no provider has that name");
            return Err(error.remedy("`/setup` alone lists them"));
        }
    };
    Ok(presets.swap_remove(at))
}

fn offer(preset: &Preset) -> Choice {
    let address = shown(&preset.base_url);
    let host = address.split('/').nth(2).unwrap_or_default();
    let detail = match preset.name.as_str() {
        _ if preset.in_process => {
            "a small model on this machine, downloaded once; no account".into()
        }
        "openai-responses" if preset.needs_key => "OpenAI".into(),
        "openai" if preset.needs_key => "OpenAI's older chat API".into(),
        "openai-compatible" if host.is_empty() => "any server, by its URL".into(),
        _ if host.is_empty() => "by its URL".into(),
        _ if preset.key_variable.is_empty() => format!("your own server, at {host}"),
        _ => host.to_owned(),
    };
    Choice::new(&preset.name).detail(if preset.has_key { detail + "; has a key" } else { detail })
}

fn answered<T>(answer: Option<T>) -> Result<T> {
    answer.ok_or_else(|| Error::new(DISMISSED, "the question was dismissed"))
}

struct Setup<'a> {
    cx: &'a Context,
    preset: Preset,
    address: String,
    /// The one that was entered, if any.
    key: Option<Secret>,
}

impl Setup<'_> {
    fn has_moved(&self) -> bool {
        self.address.trim_end_matches('/') != self.preset.base_url.trim_end_matches('/')
    }

    async fn pick(&self, text: String, labels: &[&str]) -> Result<usize> {
        let choices = Vec::from_iter(labels.iter().copied().map(Choice::new));
        answered(Question::new(text).choices(choices).pick(self.cx).await?)
    }

    async fn ask_address(&mut self) -> Result<()> {
        let present = shown(&self.address);
        let choices = Vec::from_iter((!present.is_empty()).then(|| Choice::new(&present)));
        let text = format!("What is the URL of {}? It usually ends in /v1.", self.preset.name);
        let address = answered(choose(self.cx, text, choices, "").await?)?;
        if address != present {
            (self.address, self.key) = (address, None);
        }
        Ok(())
    }

    /// A server of the user's own is first tried without one.
    async fn offer_key(&mut self) -> Result<()> {
        let host = shown(&self.address);
        let question = match (
            self.preset.has_key && !self.has_moved(),
            self.preset.needs_key && !self.has_moved(),
        ) {
            _ if self.key.is_some() => return Ok(()),
            (true, _) => (format!("There is a key for {host} already."), "Keep it"),
            (_, true) => return self.ask_key().await,
            _ if self.preset.key_variable.is_empty() => return Ok(()),
            _ => (format!("Does {host} take a key?"), "It takes none"),
        };
        match self.pick(question.0, &[question.1, "Enter a key"]).await? {
            0 => Ok(()),
            _ => self.ask_key().await,
        }
    }

    async fn ask_key(&mut self) -> Result<()> {
        let text = format!(
            "Paste the API key for {}. It is stored for you alone, and sent only to {}.",
            self.preset.name,
            shown(&self.address)
        );
        let answer = answered(Question::new(text).secret(true).ask(self.cx).await?)?;
        let key = answered(Some(answer.text.trim()).filter(|key| !key.is_empty()))?;
        self.key = Some(key.to_owned().into());
        Ok(())
    }

    /// Gives the provider's models, or none if the person goes on after a failure.
    async fn try_out(&mut self, catalog: &Catalog) -> Result<Vec<String>> {
        loop {
            let account = Account::new().provider(&self.preset.name).api_key(self.key.clone());
            let account = if self.has_moved() { account.base_url(&self.address) } else { account };
            let error = match catalog.fetch_within(self.cx, account, PATIENCE).await {
                Err(error) if !self.cx.is_cancelled() => error,
                names => return names,
            };
            let mut labels = vec!["Try again", "Enter another key", "Change the URL"];
            // What can't even be sent could not be stored either.
            labels.extend((!error.is(code::CONFIG)).then_some("Save it anyway"));
            let hint = error.remedy.as_ref().filter(|_| error.is(code::CONFIG));
            let hint = hint.map(|remedy| format!("; {remedy}")).unwrap_or_default();
            let text = format!("{} did not work: {}{hint}", shown(&self.address), error.message);
            match self.pick(text, &labels).await? {
                0 => {}
                1 => self.ask_key().await?,
                2 => {
                    self.ask_address().await?;
                    self.offer_key().await?;
                }
                _ => return Ok(Vec::new()),
            }
        }
    }

    async fn ask_model(&self, mut names: Vec<String>) -> Result<String> {
        let usual = &self.preset.model;
        if names.is_empty() && !usual.is_empty() {
            names.push(usual.clone());
        }
        let mut text =
            if names.is_empty() { "Which model? Type its name." } else { "Which model?" };
        loop {
            let choices = names.iter().map(Choice::new).collect();
            let model = answered(choose(self.cx, text.into(), choices, usual).await?)?;
            if !model.contains(char::is_whitespace) {
                return Ok(model);
            }
            text = "A model's name is one word. Which model?";
        }
    }

    async fn save(self, model: String) -> Result<Reply> {
        let (cx, provider) = (self.cx, &self.preset.name);
        let accounts = cx.service::<Accounts>();
        let saved = Saved::new(provider, &self.address).api_key(self.key.clone()).model(&model);
        let path = accounts.save(saved).await?;
        let what = if self.key.is_some() { "key" } else { "address" };
        let mut lines = vec![format!("The {what} is stored in {path}, for you alone.")];

        let configured = accounts.configured(()).await?;
        let overrules = |key: &&String| match key.as_str() {
            "base_url" => self.has_moved(),
            "api_key" | "api_key_command" => self.has_moved() || self.key.is_some(),
            _ => false,
        };
        let overruling = configured.ties.iter().find(overrules);
        if let Some(key) = overruling.filter(|_| configured.provider == *provider) {
            let row = &configured.row;
            lines.push(format!(
                "It is not used while `{row}.{key}` is set: `harness config show` says where."
            ));
            return Ok(lines.join("\n").into());
        }
        self.adopt(model, lines).await
    }

    /// `lines` begin the reply.
    async fn adopt(&self, model: String, mut lines: Vec<String>) -> Result<Reply> {
        let (cx, provider) = (self.cx, &self.preset.name);
        // Chosen as well as saved, since a flag goes before the file.
        let route = cx.service::<Llm>().choose(Pick::new().provider(provider).model(model)).await?;
        lines.push(defaults::save_model(cx, &route).await.unwrap_or_else(|error| {
            format!("This session uses {}. {}", name(&route), defaults::not_saved(error))
        }));
        Ok(Reply::from(lines.join("\n")).reload(true))
    }
}
