//! Routes model requests to the configured provider's adapter.

mod accounts;
mod choice;
mod config;
mod endpoint;
mod keeper;
mod key_command;
mod listing;
mod presets;
mod router;
mod secrets;
mod target;
mod windows;

use harness_accounts::Accounts;
use harness_sdk::doctor::{Finding, Health};
use harness_sdk::prelude::*;
use harness_seams::http::Http;
use harness_seams::llm::{Llm, LlmProvider};
use harness_seams::session::Session;

use crate::config::Config;
use crate::keeper::Keeper;
use crate::router::Router;

plugin! {
    name: "llm",
    config: Config,
    provides: [Llm, Accounts],
    uses: [Http, Session],
    start: async |cx: Context, config: Arc<Config>| {
        let router = Arc::new(Router::new(&config, &cx)?);
        secrets::contribute(&cx, &router)?;
        let checked = router.clone();
        cx.diagnose(move |cx| diagnose(cx, checked.clone()))?;
        cx.provide::<Accounts>(Arc::new(Keeper { router: router.clone(), ties: config.ties() }))?;
        cx.provide::<Llm>(router)
    },
}

/// It sends nothing, so a key that the provider would refuse passes.
async fn diagnose(cx: Context, router: Arc<Router>) -> Result<Vec<Finding>> {
    let (health, text) = match router.route(cx, ()).await {
        Ok(route) => (Health::Ok, format!("{} from {}", route.model, route.provider)),
        Err(error) => (Health::Warning, error.to_string()),
    };
    Ok(vec![Finding::new("model", health, text)])
}
