//! One form for the tools that rows add and those that sources find.

use std::sync::OnceLock;

use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::message::estimate_tokens;
use harness_seams::scope::TOOLS;
use harness_seams::tools::{Deferral, Offered, Output, ToolEntry, ToolUse};
use xxhash_rust::xxh3::xxh3_64;

pub type Run = Handler<ToolUse, Output>;

pub struct Tool {
    pub namespace: Arc<Namespace>,
    pub offered: Offered,
    pub described: Arc<Described>,
    /// The name that it would have but for another source's tool. Config that names it so still holds.
    pub contested_name: Option<String>,
    pub deferral: Deferral,
    /// It is one of the three that lead to deferred tools.
    pub is_discovery: bool,
    pub timeout_s: Option<u64>,
    /// Why no scope is offered it.
    pub withheld: Option<String>,
    /// What was changed to make it legal.
    pub notes: Vec<String>,
    pub requires: Vec<String>,
    pub claims: Option<Handler<ToolUse, Vec<Claim>>>,
    pub hide: Option<Handler<(), Option<String>>>,
    pub preview: Option<Handler<ToolUse, String>>,
}

/// Where a tool comes from.
pub struct Namespace {
    pub row: String,
    /// As its source gives it, or else the row.
    pub name: String,
    /// The legal form of `name`, which begins full names.
    pub prefix: String,
    pub summary: String,
}

/// What does not depend on the other tools.
pub struct Described {
    /// What its handler knows it by.
    pub own_name: String,
    pub description: String,
    /// As the model sees it.
    pub parameters: Value,
    /// What arguments must fit, if that is not `parameters`.
    pub original: Option<Value>,
    measure: OnceLock<Measure>,
}

#[derive(Clone, Copy)]
pub struct Measure {
    /// What it adds to a request.
    pub tokens: u64,
    pub hash: u64,
}

/// A `ToolSpec` that borrows.
#[derive(Serialize)]
pub struct Spec<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
}

impl Tool {
    pub fn new(namespace: Arc<Namespace>, offered: Offered, described: Arc<Described>) -> Self {
        Self {
            namespace,
            offered,
            described,
            contested_name: None,
            deferral: Deferral::Never,
            is_discovery: false,
            timeout_s: None,
            withheld: None,
            notes: Vec::new(),
            requires: Vec::new(),
            claims: None,
            hide: None,
            preview: None,
        }
    }

    pub fn native(row: &str, entry: ToolEntry) -> (Self, Run) {
        let ToolEntry { spec, deferral, timeout_s, requires, claims, hide, preview, .. } = entry;
        let namespace = Namespace::of_row(row);
        let offered = Offered::new(&spec.name).effect(entry.effect).subject(entry.subject);
        let described = Described::new(spec.name, spec.description, spec.parameters, None);
        let tool =
            Self::new(namespace.into(), offered.always_asks(entry.always_asks), described.into());
        (Self { deferral, timeout_s, requires, claims, hide, preview, ..tool }, entry.run)
    }

    pub fn name(&self) -> &str {
        &self.offered.name
    }

    /// What a call may name it by. No other tool has either.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [self.name(), &self.offered.full_name].into_iter().filter(|name| !name.is_empty())
    }

    pub fn is_sourced(&self) -> bool {
        !self.offered.full_name.is_empty()
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.names().any(|own| own == name)
    }

    /// The discovery tools need no grant, since they lead only to tools that have one.
    pub fn is_granted(&self, scope: &Scope) -> bool {
        let granted = scope.grants.get(TOOLS).filter(|_| !self.is_discovery);
        granted.is_none_or(|granted| granted.iter().any(|name| self.is_named(name)))
    }

    pub fn spec(&self) -> Spec<'_> {
        self.described.spec(self.name())
    }
}

impl Namespace {
    pub fn of_row(row: &str) -> Self {
        Self { row: row.into(), name: row.into(), prefix: row.into(), summary: String::new() }
    }
}

impl Described {
    pub fn new(
        own_name: String,
        description: String,
        parameters: Value,
        original: Option<Value>,
    ) -> Self {
        Self { own_name, description, parameters, original, measure: OnceLock::new() }
    }

    pub fn measure(&self) -> Measure {
        *self.measure.get_or_init(|| {
            let text = serde_json::to_string(&self.spec(&self.own_name)).unwrap_or_default();
            Measure { tokens: estimate_tokens(&text), hash: xxh3_64(text.as_bytes()) }
        })
    }

    fn spec<'a>(&'a self, name: &'a str) -> Spec<'a> {
        Spec { name, description: &self.description, parameters: &self.parameters }
    }
}
