//! The model and effort that were chosen for one session. They are kept in its log.

use harness_accounts::DEFAULT;
use harness_sdk::prelude::*;
use harness_seams::scope::SESSION;
use harness_seams::session::{EventData, Session};

use crate::config::{Settings, given};

const MAX_NAME_BYTES: usize = 256;

/// `llm/choice`. What is empty is as configured.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Choice {
    pub provider: String,
    pub model: String,
    pub effort: String,
    /// What it was chosen in place of.
    configured: Baseline,
}

impl EventData for Choice {
    const TYPE: &'static str = "llm/choice";
}

/// What the config sets, of all that a choice depends on.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Baseline {
    provider: String,
    model: String,
    effort: String,
    /// A hash, since a URL may hold a key.
    address: String,
}

impl Baseline {
    pub fn of(settings: &Settings) -> Self {
        let text = |setting: &Option<String>| given(setting.as_deref()).unwrap_or("").to_owned();
        let hash = |url: &str| format!("{:016x}", xxhash_rust::xxh3::xxh3_64(url.as_bytes()));
        Self {
            provider: text(&settings.provider),
            model: text(&settings.model),
            effort: text(&settings.effort),
            address: given(settings.base_url.as_deref()).map(hash).unwrap_or_default(),
        }
    }
}

impl Choice {
    /// That of the scope's session, less what a flag or the config has overruled since. A rewind
    /// leaves it alone: people choose a better model, and then go back to try again.
    pub async fn read(cx: &Context, now: &Baseline) -> Result<Self> {
        let mut choice = Self::logged(cx).await?.unwrap_or_default();
        let then = std::mem::replace(&mut choice.configured, now.clone());
        let overrules = |now: &String, then: &String| !now.is_empty() && now != then;
        if overrules(&now.provider, &then.provider)
            || overrules(&now.model, &then.model)
            || now.address != then.address
        {
            (choice.provider, choice.model) = Default::default();
        }
        if overrules(&now.effort, &then.effort) {
            choice.effort.clear();
        }
        Ok(choice)
    }

    async fn logged(cx: &Context) -> Result<Option<Self>> {
        if !cx.scope().labels.contains_key(SESSION) {
            return Ok(None);
        }
        match cx.service::<Session>().latest_of().await {
            Err(error) if error.is(code::UNAVAILABLE) || error.is(code::NOT_FOUND) => Ok(None),
            latest => Ok(latest?.map(|(_, choice)| choice)),
        }
    }

    /// Takes up a level, if one is given.
    pub fn set_effort(&mut self, effort: &str) {
        // A configured level has to be overruled; with none, there is nothing to say.
        if effort == DEFAULT && self.configured.effort.is_empty() {
            self.effort.clear();
        } else if !effort.is_empty() {
            self.effort = effort.into();
        }
    }
}

/// `name` may be empty.
pub(crate) fn check_name(name: &str, of: &str) -> Result<()> {
    if is_name(name) {
        return Ok(());
    }
    Err(Error::new(
        code::INVALID,
        format!("`{:.60}` can't name {of}", name.escape_debug().to_string()),
    )
    .remedy(format!("write one word of at most {MAX_NAME_BYTES} bytes")))
}

pub(crate) fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES && !name.contains(|it: char| it.is_whitespace() || it.is_control())
}
