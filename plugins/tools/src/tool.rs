//! One form for the tools that rows add and those that sources find.

use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::scope::TOOLS;
use harness_seams::tools::{Deferral, Offered, Output, ToolEntry, ToolUse, Want};

use crate::described::Described;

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
    pub wants: Vec<Want>,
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
            wants: Vec::new(),
            claims: None,
            hide: None,
            preview: None,
        }
    }

    pub fn native(row: &str, entry: ToolEntry) -> (Self, Run) {
        let ToolEntry { spec, deferral, timeout_s, requires, claims, hide, preview, .. } = entry;
        let namespace = Namespace::of_row(row);
        let offered = Offered::new(&spec.name).effect(entry.effect).subject(entry.subject);
        let described = Described::native(spec.name, spec.description, spec.parameters);
        let tool =
            Self::new(namespace.into(), offered.always_asks(entry.always_asks), described.into());
        (
            Self {
                deferral,
                timeout_s,
                requires,
                wants: entry.wants,
                claims,
                hide,
                preview,
                ..tool
            },
            entry.run,
        )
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

    /// Whether a model can be shown its schema, which this reads.
    pub fn is_fit(&self) -> bool {
        self.described.schema().fault.is_none()
    }

    pub fn spec(&self) -> Spec<'_> {
        let (description, parameters) =
            (&self.described.description, &self.described.schema().shown);
        Spec { name: self.name(), description, parameters }
    }
}

impl Namespace {
    pub fn of_row(row: &str) -> Self {
        Self { row: row.into(), name: row.into(), prefix: row.into(), summary: String::new() }
    }
}
