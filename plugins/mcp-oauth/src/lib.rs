//! Signs in to MCP servers, and keeps their tokens.

mod assertion;
mod browser;
mod callback;
mod discovery;
mod grants;
mod keeper;
mod known;
mod login;
mod reach;
mod scopes;
mod store;
mod target;
mod transport;

use std::num::NonZeroU32;
use std::time::Duration;

use harness_mcp_contract::auth::{Account, Login, McpAuth, McpAuthProvider, Wanted};
use harness_sdk::prelude::*;
use harness_seams::http::Http;

use crate::keeper::Keeper;
use crate::target::Target;

plugin! {
    name: "mcp-oauth",
    config: Config,
    provides: [McpAuth],
    needs: [Http],
    runtime: tokio,
    lazy: true,
    start: async |cx: Context, config: Arc<Config>| {
        let patience = Duration::from_secs(config.login_timeout_s.map_or(300, u32::from).into());
        cx.provide::<McpAuth>(Arc::new(Provider { keeper: Keeper::start(&cx)?, patience }))
    },
}

/// How long signing in may take.
#[derive(Deserialize, JsonSchema)]
struct Config {
    /// Seconds to wait for the browser to come back. Default: 300.
    login_timeout_s: Option<NonZeroU32>,
}

struct Provider {
    keeper: Arc<Keeper>,
    patience: Duration,
}

#[async_trait]
impl McpAuthProvider for Provider {
    async fn token(&self, cx: Context, wanted: Wanted) -> Result<Option<Secret>> {
        let target = Target::new(&cx, wanted.account)?;
        cx.unless_cancelled(self.keeper.token(target, wanted.refusal)).await?
    }

    async fn login(&self, cx: Context, login: Login) -> Result<()> {
        let target = Target::new(&cx, login.account.clone())?;
        target.reach.check_server()?;
        if target.is_unattended() {
            return cx.unless_cancelled(self.keeper.fetch(target)).await?;
        }
        cx.unless_cancelled(login::run(&cx, &self.keeper, &target, &login, self.patience)).await?
    }

    async fn logout(&self, cx: Context, account: Account) -> Result<bool> {
        let target = Target::new(&cx, account)?;
        let Some(tokens) = target.slot.lock().await?.remove()? else { return Ok(false) };
        if let Err(error) = cx.unless_cancelled(grants::revoke(&cx, &target, &tokens)).await? {
            tracing::warn!("the tokens are forgotten, but were not revoked: {}", error.message);
        }
        Ok(true)
    }
}
