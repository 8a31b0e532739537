//! Callers for the stores' suites. Each case has tenants of its own, so a store need not start empty.

use harness_sdk::Service;
use harness_sdk::prelude::*;
use harness_seams::scope::{TENANT, USER};

/// Text that would be syntax in SQL, Cypher, a filter, a search or a path.
pub const HOSTILE: &str =
    r#"x' OR '1'='1"; DROP TABLE t; -- }) MATCH (n) DETACH DELETE n // $1 %_* ../漢\"#;

#[derive(Clone)]
pub struct Tenants {
    /// It has no tenant.
    pub root: Context,
    /// No other case, or run, has it.
    pub unique: String,
}

impl Tenants {
    pub fn new(cx: &Context) -> Self {
        Self { root: cx.clone(), unique: format!("t{:016x}", fastrand::u64(..)) }
    }

    pub fn name(&self, tenant: &str) -> String {
        format!("{}{tenant}", self.unique)
    }

    pub fn user<S: Service>(&self, tenant: &str, user: &str) -> S {
        self.root
            .narrow(&Scope::default().identity(TENANT, self.name(tenant)).identity(USER, user))
            .unwrap()
            .service()
    }

    pub fn of<S: Service>(&self, tenant: &str) -> S {
        self.user(tenant, "ada")
    }

    /// Those whom a careless store would take for the tenant `a`.
    pub fn strangers<S: Service>(&self) -> [S; 6] {
        ["A", "a ", "", "%", "a/../a", HOSTILE].map(|tenant| self.of(tenant))
    }

    /// Its tenant is the empty name, which must not pass for none.
    pub fn nameless<S: Service>(&self) -> S {
        self.root
            .narrow(&Scope::default().identity(TENANT, "").identity(USER, "ada"))
            .unwrap()
            .service()
    }
}
