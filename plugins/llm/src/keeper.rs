//! Provides `accounts`.

use harness_accounts::{AccountsProvider, Configured, Saved};
use harness_sdk::prelude::*;

use crate::accounts::Account;
use crate::choice::check_name;
use crate::endpoint::{check_key, check_url};
use crate::router::Router;

/// Far more than any key or token has.
const MAX_BYTES: usize = 16 << 10;

pub(crate) struct Keeper {
    pub router: Arc<Router>,
    pub ties: Vec<String>,
}

#[async_trait]
impl AccountsProvider for Keeper {
    async fn save(&self, cx: Context, saved: Saved) -> Result<String> {
        let Saved { provider, base_url, api_key, model, .. } = saved;
        let presets = &self.router.presets;
        let preset = presets.named(&provider)?;
        if base_url.len() + api_key.as_ref().map_or(0, |key| key.expose().len()) > MAX_BYTES {
            return Err(Error::config("a key and its address may have at most 16 KiB")
                .remedy("copy the key again, and nothing else"));
        }
        check_name(&model, "a model")?;
        check_url(&base_url)?;
        api_key.iter().try_for_each(|key| check_key(key.expose(), "what you entered"))?;

        let earlier = presets.accounts.get(&preset.name).ok().flatten();
        let kept = earlier.filter(|it| it.is_at(&base_url)).and_then(|it| it.api_key);
        let account = Account::new(base_url, api_key.or(kept), model);
        let (store, name) = (presets.accounts.clone(), preset.name.clone());
        Ok(cx.blocking(move || store.put(&name, &account)).await?.display().to_string())
    }

    async fn configured(&self, cx: Context, (): ()) -> Result<Configured> {
        let preset = self.router.first.preset(&self.router.presets);
        let provider = preset.map(|preset| preset.name.clone()).unwrap_or_default();
        Ok(Configured::new(cx.row()).provider(provider).ties(self.ties.clone()))
    }
}
