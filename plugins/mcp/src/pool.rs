//! Which servers a scope has.

use std::collections::{BTreeMap, HashMap};
use std::sync::Weak;
use std::time::Duration;

use futures::future::join_all;
use harness_mcp_contract::server::{Server as Settings, Variables};
use harness_mcp_contract::{Attached, Inquiry, McpProvider, Standing, State};
use harness_sdk::prelude::*;
use harness_seams::scope::{DATA, HOME, SANDBOX, SESSION, ScopeExt, WORKSPACE, WORLD};
use parking_lot::Mutex;

use crate::config::Config;
use crate::launch::Launcher;
use crate::server::Server;

type Servers = BTreeMap<String, Arc<Server>>;

pub struct Pool {
    /// The plugin's own, which outlives every call.
    pub cx: Context,
    pub config: Arc<Config>,
    pub launcher: Launcher,
    pub is_offered: Mutex<bool>,
    itself: Weak<Self>,
    /// By [`sharing`].
    configured: Mutex<HashMap<String, Arc<Server>>>,
    /// By [`session`].
    attached: Mutex<HashMap<String, Servers>>,
}

impl Pool {
    pub fn new(cx: Context, config: Arc<Config>) -> Arc<Self> {
        let (launcher, is_offered, configured, attached) = Default::default();
        Arc::new_cyclic(|itself| {
            let itself = itself.clone();
            Self { cx, config, launcher, is_offered, itself, configured, attached }
        })
    }

    /// The servers of this call's scope, by name. It starts none.
    pub fn of(&self, cx: &Context) -> Result<Vec<Arc<Server>>> {
        if self.config.servers.is_empty() && self.attached.lock().is_empty() {
            return Ok(Vec::new());
        }
        let scope = cx.scope();
        let mut servers = self.attached.lock().get(&session(&scope)).cloned().unwrap_or_default();
        let mut configured = self.configured.lock();
        for (name, settings) in &self.config.servers {
            if servers.contains_key(name) {
                continue;
            }
            let key = sharing(name, settings, &scope);
            let server = match configured.get(&key) {
                Some(server) => server.clone(),
                None => self.server(name, settings.clone(), &scope, Variables::Expanded)?,
            };
            configured.insert(key, server.clone());
            servers.insert(name.clone(), server);
        }
        Ok(servers.into_values().collect())
    }

    /// It gets the caller's boundary, but no session, budget or permit.
    fn server(
        &self,
        name: &str,
        settings: Settings,
        caller: &Scope,
        variables: Variables,
    ) -> Result<Arc<Server>> {
        let mut scope = caller.clone();
        scope.labels.retain(|key, _| [WORKSPACE, WORLD, HOME, DATA].contains(&key.as_str()));
        scope.limits.clear();
        Ok(Server::new(self.cx.narrow(&scope)?, self.config.clone(), name, settings, variables))
    }
}

/// Callers share a server only if this is equal, so that none gets another's account or reach.
fn sharing(name: &str, settings: &Settings, scope: &Scope) -> String {
    let place = [WORLD, WORKSPACE].map(|key| scope.labels.get(key));
    let reach = (scope.grants.get(SANDBOX), scope.readable(), scope.writable());
    let bounds = settings.sandbox.then_some((reach, &scope.bars));
    json!([name, place, scope.identity, bounds]).to_string()
}

/// A child has the servers of the session at the top.
fn session(scope: &Scope) -> String {
    let top = harness_seams::child::ancestors(scope).into_iter().next().map(|top| top.session);
    json!([top.as_ref().or(scope.labels.get(SESSION)), scope.identity]).to_string()
}

#[async_trait]
impl McpProvider for Pool {
    async fn attach(&self, cx: Context, attached: Attached) -> Result<()> {
        let scope = cx.scope();
        scope.session()?;
        if let Some(pool) = self.itself.upgrade().filter(|_| !attached.servers.is_empty()) {
            crate::offer(&pool)?;
        }
        {
            let mut sessions = self.attached.lock();
            let mut old = sessions.get(&session(&scope)).cloned().unwrap_or_default();
            let mut new = Servers::new();
            for (name, settings) in attached.servers {
                let settings =
                    self.config.servers.get(&name).into_iter().fold(settings, Settings::limited_by);
                let is_same = old.get(&name).is_some_and(|server| server.settings == settings);
                let server = match is_same.then(|| old.remove(&name)).flatten() {
                    Some(server) => server,
                    None => self.server(&name, settings, &scope, Variables::Literal)?,
                };
                new.insert(name, server);
            }
            old.values().for_each(|server| server.stop());
            new.values().filter(|server| server.state() == State::Idle).for_each(Server::start);
            match new.is_empty() {
                true => sessions.remove(&session(&scope)),
                false => sessions.insert(session(&scope), new),
            };
        }
        Ok(())
    }

    async fn servers(&self, cx: Context, inquiry: Inquiry) -> Result<Vec<Standing>> {
        let mut servers = self.of(&cx)?;
        servers.retain(|server| inquiry.name.as_ref().is_none_or(|name| *name == server.name));
        if inquiry.wait_ms > 0 {
            for server in &servers {
                match server.state() {
                    State::Failed | State::NeedsLogin => server.restart(),
                    _ => server.start(),
                }
            }
            let settled = join_all(servers.iter().map(|server| server.settled()));
            let limit = Duration::from_millis(inquiry.wait_ms);
            let _ = cx.unless_cancelled(cx.timeout(limit, settled)).await?;
        }
        Ok(servers.iter().map(|server| server.standing()).collect())
    }
}
