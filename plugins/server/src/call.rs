//! One request: its key, whom it is for, and so what it may reach.

use std::collections::BTreeMap;

use axum::http::HeaderMap;
use harness_sdk::prelude::*;
use harness_seams::apis::TARGETS;
use harness_seams::scope::{COLLECTIONS, SPACES, TENANT, TOOLS, USER};
use harness_seams::tools::{Offered, Tools};
use harness_seams::turns::Running;

use crate::Server;
use crate::fault::{absent, invalid};
use crate::input::File;
use crate::keys::Key;
use crate::tenant::Settings;

/// The user of a request that names none. With no user at all, it would act as the machine's own.
pub const ANONYMOUS: &str = "anonymous";
const MAX_ID_BYTES: usize = 256;

/// What the key's holder vouches for. The model can change none of it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Asserted {
    /// Whom the request is for. Default: the key's user, or else `anonymous`.
    pub user_id: Option<String>,
    /// That user's tenant. Default: the key's, or else the default tenant.
    pub tenant_id: Option<String>,
    /// How a turn is answered.
    #[serde(default)]
    pub output_mode: OutputMode,
    /// That user's own tokens, by the `credentialKey` of an imported API. They are held until the turn ends.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 32))]
    pub credentials: BTreeMap<String, Secret>,
    /// Only these of the tenant's collections.
    #[schemars(length(max = 1000))]
    pub collections: Option<Vec<String>>,
    /// Only these of its graph spaces.
    #[schemars(length(max = 1000))]
    pub graph_spaces: Option<Vec<String>>,
    /// Only these of its tools: names, or their start and a `*`.
    #[schemars(length(max = 1000))]
    pub tools: Option<Vec<String>>,
    /// The query has `userId=` or `tenantId=`, with no value.
    #[serde(skip)]
    pub has_blank: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutputMode {
    /// One JSON object, when the turn ends or needs the person.
    #[default]
    Blocking,
    /// Server-sent events.
    Streaming,
    /// That object, as soon as the turn has begun.
    Background,
}

/// Whose something is.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner {
    /// Empty for the default tenant.
    pub tenant: String,
    pub user: String,
}

impl Owner {
    pub fn of(running: &Running) -> Self {
        Self { tenant: running.tenant.clone(), user: running.user.clone() }
    }

    pub fn scope(&self) -> Scope {
        tenant_scope(&self.tenant).identity(USER, &self.user)
    }
}

pub fn tenant_scope(tenant: &str) -> Scope {
    if tenant.is_empty() { Scope::default() } else { Scope::default().identity(TENANT, tenant) }
}

/// As the API gives it.
pub fn tenant_id(tenant: &str) -> Option<String> {
    (!tenant.is_empty()).then(|| tenant.into())
}

pub fn check_id(name: &str, id: &str) -> Result<()> {
    match (1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control) {
        true => Ok(()),
        false => Err(invalid(format!(
            "`{name}` must have 1 to {MAX_ID_BYTES} bytes, and no control character"
        ))),
    }
}

pub struct Call {
    pub server: Arc<Server>,
    pub key: Key,
    pub owner: Owner,
    /// The tenant's.
    pub settings: Settings,
    pub context: Asserted,
    pub headers: HeaderMap,
    pub files: Vec<File>,
}

impl Asserted {
    /// Whom that comes to with this key.
    pub fn owner(&self, key: &Key) -> Result<Owner> {
        self.tenant_id.iter().try_for_each(|id| check_id("tenantId", id))?;
        self.user_id.iter().try_for_each(|id| check_id("userId", id))?;
        let (tenant, user) = (&key.rights.tenant_id, &key.rights.user_id);
        let is_pinned = tenant.is_some() || user.is_some();
        let other = |what, id: &str| Err(absent(what, id).remedy("this key is pinned to another"));
        match (&self.tenant_id, &self.user_id) {
            (Some(id), _) if is_pinned && self.tenant_id != *tenant => other("tenant", id),
            (_, Some(id)) if user.is_some() && self.user_id != *user => other("user", id),
            _ => Ok(Owner {
                tenant: tenant.clone().or(self.tenant_id.clone()).unwrap_or_default(),
                user: user.clone().or(self.user_id.clone()).unwrap_or(ANONYMOUS.into()),
            }),
        }
    }
}

impl Call {
    pub fn is_admin(&self) -> bool {
        self.key.rights.admin
    }

    pub fn header(&self, name: &str) -> Result<Option<&str>> {
        let not_text = |_| invalid(format!("the header `{name}` must be ASCII"));
        self.headers.get(name).map(|value| value.to_str().map_err(not_text)).transpose()
    }

    /// For what belongs to the user.
    pub fn as_user(&self) -> Result<Context> {
        self.narrowed(self.owner.scope())
    }

    /// For what the tenant's users share.
    pub fn as_tenant(&self) -> Result<Context> {
        self.narrowed(tenant_scope(&self.owner.tenant))
    }

    /// For reading sessions. Check each with [`Self::sees`] too.
    pub fn as_viewer(&self) -> Result<Context> {
        if self.oversees() { self.as_tenant() } else { self.as_user() }
    }

    /// An admin who names no user sees every user of the tenant, and with no tenant either, of all.
    pub fn sees(&self, owner: &Owner) -> bool {
        let is_within = self.owner.tenant.is_empty() || self.owner.tenant == owner.tenant;
        *owner == self.owner || self.oversees() && is_within
    }

    fn oversees(&self) -> bool {
        self.is_admin() && self.context.user_id.is_none() && !self.context.has_blank
    }

    /// For a turn: with the tenant's targets, and only the tools that both it and the request allow.
    pub async fn as_agent(&self) -> Result<Context> {
        let mut scope = self.owner.scope();
        if let Some(targets) = &self.settings.api_targets {
            self.settings
                .check_apis(&self.server)
                .await
                .map_err(|error| error.recode(code::CONFIG))?;
            scope = scope.label(TARGETS, json!(targets).to_string());
        }
        let cx = self.narrowed(scope)?;
        let lists =
            Vec::from_iter([&self.settings.tools, &self.context.tools].into_iter().flatten());
        if lists.is_empty() {
            return Ok(cx);
        }
        let mut tools = cx.service::<Tools>().snapshot(()).await?.tools;
        tools.retain(|tool| lists.iter().all(|keys| tool.is_among(keys)));
        // Another tool can take a name, but never a full name.
        let name =
            |Offered { name, full_name, .. }| if full_name.is_empty() { name } else { full_name };
        cx.narrow(&Scope::default().grant(TOOLS, tools.into_iter().map(name)))
    }

    fn narrowed(&self, mut scope: Scope) -> Result<Context> {
        for (key, names) in
            [(COLLECTIONS, &self.context.collections), (SPACES, &self.context.graph_spaces)]
        {
            scope.grants.extend(names.clone().map(|names| (key.into(), names)));
        }
        self.server.within(scope)
    }
}
