//! Language servers: code navigation, and the errors that an edit causes.

mod answers;
mod config;
mod confine;
mod desk;
mod frames;
mod hooks;
mod link;
mod pool;
mod probe;
mod problems;
mod server;
mod status;
mod text;
mod tool;
mod tsserver;
mod watch;

use harness_sdk::host::{Host, Reloading};
use harness_sdk::prelude::*;
use harness_seams::fs::Fs;
use harness_seams::inbox::Inbox;
use harness_seams::scope::Workspace;
use harness_seams::shell::Shell;
use harness_seams::slash::Slash;
use harness_seams::tools::Tools;

use config::Config;
use pool::Pool;

plugin! {
    name: "lsp",
    config: Config,
    needs: [Fs, Shell, Tools],
    uses: [Host, Inbox, Workspace],
    declarative: true,
    start: start,
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    // The presets alone are not even parsed until a file is touched.
    if !config.servers.is_empty() && config.kinds()?.is_empty() {
        return Ok(());
    }
    let pool = Arc::new(Pool::new(cx.clone(), config));
    tool::tool().add(&cx, &pool)?;
    hooks::listen(&cx, &pool)?;
    let command = Slash::new("lsp", "Show or restart the language servers", status::command);
    command.arguments("[restart]").anytime().add(&cx, &pool)?;
    let own = pool.clone();
    cx.answer::<Reloading, _>(0, move |cx, ()| status::before_reload(cx, own.clone()))?;
    cx.diagnose(move |cx| status::doctor(cx, pool.clone()))
}
