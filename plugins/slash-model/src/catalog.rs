//! Providers' lists of models, and choosing from one.

use std::collections::HashMap;
use std::time::Duration;

use harness_sdk::prelude::*;
use harness_seams::llm::{Account, Llm};
use harness_seams::questions::{Choice, Question};
use parking_lot::Mutex;

/// Typing a name is quicker than waiting longer.
const PATIENCE: Duration = Duration::from_secs(4);
/// Lists mix these in with the models that can hold a conversation.
const OTHER_KINDS: [&str; 6] = ["embed", "whisper", "tts", "dall-e", "moderation", "rerank"];

/// The last list that each provider gave, since completion can't wait for one.
#[derive(Default)]
pub struct Catalog(Mutex<HashMap<String, Vec<String>>>);

impl Catalog {
    pub fn known(&self, provider: &str) -> Vec<String> {
        self.0.lock().get(provider).cloned().unwrap_or_default()
    }

    pub async fn fetch(&self, cx: &Context, provider: &str) -> Result<Vec<String>> {
        self.fetch_within(cx, Account::new().provider(provider), PATIENCE).await
    }

    pub async fn fetch_within(
        &self,
        cx: &Context,
        account: Account,
        patience: Duration,
    ) -> Result<Vec<String>> {
        let (provider, llm) = (account.provider.clone(), cx.service::<Llm>());
        let mut names = cx.timeout(patience, llm.models(account)).await.map_err(|_| {
            Error::new(code::TIMEOUT, format!("no answer came in {} s", patience.as_secs()))
        })??;
        names.sort_by_cached_key(|name| OTHER_KINDS.iter().any(|kind| name.contains(kind)));
        self.0.lock().insert(provider, names.clone());
        Ok(names)
    }
}

/// Asks with `text` for one of `choices`, or for a name of the person's own.
pub async fn choose(
    cx: &Context,
    text: String,
    choices: Vec<Choice>,
    start_on: &str,
) -> Result<Option<String>> {
    let initial = choices.iter().position(|choice| choice.label == start_on).unwrap_or(0);
    let question = Question::new(text).choices(choices).initial(initial).open(true);
    let Some(answer) = question.ask(cx).await? else { return Ok(None) };
    let chosen = answer.chosen.first().and_then(|at| question.choices.get(*at));
    let label = chosen.map_or(answer.text.trim(), |choice| &choice.label);
    Ok(Some(label.to_owned()).filter(|label| !label.is_empty()))
}
