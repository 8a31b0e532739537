//! Routes model requests to the configured provider's adapter.

mod config;
mod endpoint;
mod key_command;
mod presets;
mod router;
mod secrets;
mod target;
mod windows;

use harness_sdk::prelude::*;
use harness_seams::llm::Llm;

use crate::config::Config;
use crate::router::Router;

plugin! {
    name: "llm",
    config: Config,
    provides: [Llm],
    start: async |cx: Context, config: Arc<Config>| {
        let router = Arc::new(Router::new(&config, cx.row())?);
        secrets::contribute(&cx, &router)?;
        cx.provide::<Llm>(router)
    },
}
