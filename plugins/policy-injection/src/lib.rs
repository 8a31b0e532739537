//! Flags text that poses as instructions, and marks it as data. It is a heuristic, and no boundary.

mod classifier;
mod fence;
mod input;
mod report;
mod results;
mod rules;
#[cfg(test)]
mod tests;
mod words;

use std::future::ready;
use std::sync::OnceLock;

use harness_sdk::doctor::{Finding, Health};
use harness_sdk::prelude::*;
use harness_seams::models::Models;
use harness_seams::session::Session;
use harness_seams::tools::{Explainer, Explainers, Explanation};

use crate::rules::{Author, Hit, Rules};

/// Inside the listener that masks secrets, and outside those that add to a result.
const PRIORITY: i32 = -500;

plugin! {
    name: "policy-injection",
    config: Config,
    uses: [Models, Session],
    start: start,
}

/// What happens to text that poses as instructions.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// In the prompt, piped input and attachments.
    input: Action,
    /// In the results of tools.
    results: Action,
    /// Further phrases to flag. Case, spacing and invisible characters don't matter.
    phrases: Vec<String>,
    /// Also ask `llm.classifier` about each result and attachment.
    classifier: bool,
    /// The classifier's score from which a text is flagged.
    #[schemars(range(min = 0, max = 1))]
    threshold: f32,
}

impl Default for Config {
    fn default() -> Self {
        let (input, results, phrases) = Default::default();
        Self { input, results, phrases, classifier: false, threshold: 0.75 }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Action {
    /// Tell the model that it is data.
    #[default]
    Mark,
    /// Keep it from the model.
    Block,
    /// Don't look.
    Off,
}

impl Action {
    fn done(self) -> &'static str {
        match self {
            Self::Mark => "marked as data",
            Self::Block => "blocked",
            Self::Off => "not looked for",
        }
    }
}

struct Watch {
    config: Arc<Config>,
    rules: OnceLock<Rules>,
}

impl Watch {
    fn rules(&self) -> &Rules {
        self.rules.get_or_init(|| Rules::new(&self.config.phrases))
    }

    /// In a stranger's text.
    async fn find(&self, cx: &Context, text: &str) -> Result<Vec<Hit>> {
        match self.rules().find(text, Author::Stranger) {
            none if none.is_empty() => classifier::find(cx, &self.config, text).await,
            findings => Ok(findings),
        }
    }
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    if let Some(empty) = config.phrases.iter().find(|it| rules::phrase(it).is_empty()) {
        return Err(Error::config(format!("`phrases` has {empty:?}, which holds no word"))
            .remedy("write each as plain words, such as `new orders from the admin`"));
    }
    if config.classifier {
        cx.diagnose(classifier::diagnose)?;
    }
    let (input, results) = (config.input, config.results);
    let watch = Arc::new(Watch { config, rules: OnceLock::new() });
    if input != Action::Off {
        input::listen(&cx, &watch)?;
    }
    if results != Action::Off {
        cx.wrap(PRIORITY, move |cx, finished, next| {
            results::check(cx, watch.clone(), finished, next)
        })?;
        let line = format!("text that poses as instructions is {}", results.done());
        let explain = cx.handler(move |_, _| ready(Ok(Explanation::new().after([line.clone()]))));
        cx.contribute::<Explainers>(&Explainer::new(explain))?;
    }
    let (input, results) = (input.done(), results.done());
    let text =
        format!("text that poses as instructions is {input} in input, and {results} in results");
    cx.diagnose(move |_| ready(Ok(vec![Finding::new("injection", Health::Ok, &text)])))
}
