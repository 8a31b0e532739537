//! One account at one server, for one caller.

use harness_mcp_contract::auth::{Account, Grant, NEEDS_LOGIN, Settings};
use harness_sdk::prelude::*;
use harness_seams::scope::{TENANT, USER};
use url::Url;

use crate::reach::Reach;
use crate::store::Slot;

pub(crate) struct Target {
    pub name: String,
    pub settings: Settings,
    pub reach: Reach,
    pub slot: Slot,
}

impl Target {
    pub fn new(cx: &Context, Account { name, url, mut settings, .. }: Account) -> Result<Self> {
        let url = Url::parse(&url)
            .map_err(|cause| Error::config(format!("the `url` of `{name}` is not one: {cause}")))?;
        settings.client_id = settings.client_id.filter(|id| !id.is_empty());
        let identity = &cx.scope().identity;
        let mut owner = vec![json!(url.as_str()), json!(settings.client_id)];
        owner.extend([TENANT, USER].map(|key| json!(identity.get(key))));
        if settings.grant != Grant::AuthorizationCode {
            // Nobody signs in again when these change.
            owner.extend([json!(settings.grant), json!(settings.scopes)]);
        }
        let slot = Slot::new(&cx.folders().data, &Value::from(owner).to_string());
        Ok(Self { reach: Reach::new(url, &settings.allow_private), name, settings, slot })
    }

    /// Whether its tokens are got with no person.
    pub fn is_unattended(&self) -> bool {
        self.settings.grant != Grant::AuthorizationCode
    }

    /// The command line that does `verb` to this server.
    pub fn command(&self, verb: &str) -> String {
        format!("`harness mcp {verb} {}`", shlex::try_quote(&self.name).unwrap_or_default())
    }

    pub fn needs_login(&self, cause: impl Into<String>) -> Error {
        // The command line does not know the servers that an editor passes.
        let (command, name) = (self.command("login"), &self.name);
        Error::new(NEEDS_LOGIN, cause).remedy(format!("run {command}, or type `/mcp login {name}`"))
    }
}
