//! Routes model requests to the provider that is configured for each capability.

mod accounts;
mod choice;
mod config;
mod desk;
mod endpoint;
mod gate;
mod keeper;
mod key_command;
mod listing;
mod presets;
mod router;
mod secrets;
mod sight;
mod target;
mod windows;

use harness_accounts::Accounts;
use harness_sdk::doctor::{Finding, Health};
use harness_sdk::prelude::*;
use harness_seams::http::Http;
use harness_seams::llm::Llm;
use harness_seams::models::{Capability, Configured, Models, ModelsProvider};
use harness_seams::session::Session;

use crate::config::Config;
use crate::desk::Desk;
use crate::keeper::Keeper;
use crate::router::Router;

plugin! {
    name: "llm",
    config: Config,
    provides: [Llm, Accounts, Models],
    uses: [Http, Session],
    start: start,
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    config.check_names(cx.row())?;
    let router = Arc::new(Router::new(&config, &cx)?);
    secrets::contribute(&cx, &router)?;
    for assistant in &*router.assistants {
        cx.contribute::<Configured>(&assistant.capability)?;
        if assistant.capability == Capability::Vision {
            sight::listen(&cx)?;
        }
    }
    let desk = Arc::new(Desk::new(router.clone(), &config));
    let checked = desk.clone();
    cx.diagnose(move |cx| diagnose(cx, checked.clone()))?;
    cx.provide::<Models>(desk)?;
    cx.provide::<Accounts>(Arc::new(Keeper {
        router: router.clone(),
        ties: config.ties(&router.presets),
    }))?;
    cx.provide::<Llm>(router)
}

/// It sends nothing, so a key that the provider would refuse passes.
async fn diagnose(cx: Context, desk: Arc<Desk>) -> Result<Vec<Finding>> {
    let findings = desk.assignments(cx, ()).await?.into_iter().filter_map(|it| {
        let topic =
            if it.capability == Capability::Chat { "model".into() } else { it.capability.name() };
        match it.error {
            Some(error) => Some(Finding::new(topic, Health::Warning, error.to_string())),
            None if it.provider.is_empty() => None,
            None => {
                Some(Finding::new(topic, Health::Ok, format!("{} from {}", it.model, it.provider)))
            }
        }
    });
    Ok(findings.collect())
}
