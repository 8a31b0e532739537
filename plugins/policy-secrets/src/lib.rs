//! Masks secrets in what the model reads, and puts them back in the files that it changes.

mod detect;
mod exempt;
mod input;
mod key;
mod masker;
mod memory;
mod restore;
mod results;

use std::future::ready;

use harness_sdk::doctor::{Finding, Health};
use harness_sdk::prelude::*;
use harness_seams::secrets::Secrets;
use harness_seams::session::Session;
use harness_seams::tools::{Explainer, Explainers, Explanation};

use crate::masker::Masker;

/// Outside the other listeners, so that none of them stores or logs a secret.
const PRIORITY: i32 = -1000;

plugin! {
    name: "policy-secrets",
    config: Config,
    provides: [Secrets],
    uses: [Session],
    start: start,
}

/// What is masked.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// Files in which only the harness's own keys are masked: globs, such as `tests/fixtures/**`.
    exempt: Vec<String>,
    /// Further secrets, as regular expressions. If one has a group, only that is masked.
    #[schemars(extend("x-accumulate" = true))]
    patterns: Vec<String>,
    /// Mask phone, identity and card numbers too.
    personal_data: bool,
}

impl Config {
    fn summary(&self) -> String {
        let mut text = String::from("keys, tokens and passwords");
        if self.personal_data {
            text += ", and phone, identity and card numbers,";
        }
        text += " are masked";
        if !self.patterns.is_empty() {
            text += &format!("; further patterns: {}", self.patterns.len());
        }
        if !self.exempt.is_empty() {
            text += &format!("; exempt: {}", self.exempt.join(", "));
        }
        text
    }
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    let masker = Arc::new(Masker::new(&config, &cx.folders().data)?);
    cx.provide::<Secrets>(Arc::new(restore::Restorer(masker.clone())))?;
    input::listen(&cx, &masker)?;
    cx.wrap(PRIORITY, move |cx, finished, next| results::mask(cx, masker.clone(), finished, next))?;

    let summary = config.summary();
    let explanation = Explanation::new().after([summary.clone()]);
    let explain = cx.handler(move |_, _| ready(Ok(explanation.clone())));
    cx.contribute::<Explainers>(&Explainer::new(explain))?;
    cx.diagnose(move |_| {
        ready(Ok(vec![Finding::new("secrets", Health::Ok, format!("in results, {summary}"))]))
    })
}
