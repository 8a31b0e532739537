//! Finds the tool of a snapshot that a call means.

use std::sync::OnceLock;

use foldhash::HashMap;
use harness_sdk::prelude::*;
use harness_seams::message::ToolCall;

use crate::catalog::Registered;
use crate::deferred::{INVOKE, Placement, SEARCH, invoke};

const MAX_NAMES_LISTED: usize = 40;

pub struct Roster {
    /// The hidden ones too.
    tools: Vec<Registered>,
    /// By name and by full name. It is made for the first call, so the first request does not wait.
    places: OnceLock<HashMap<String, usize>>,
}

/// Why a call leads to no tool.
pub enum Miss {
    Unknown(String),
    /// It has `tool_invoke` call itself.
    Nested,
    /// It has `tool_invoke` call a tool that always asks.
    Direct(String),
}

impl Roster {
    pub fn new(tools: Vec<Registered>) -> Self {
        Self { tools, places: OnceLock::new() }
    }

    /// The call that this one stands for. One that would be refused as it is stays as it is.
    pub fn resolve(&self, call: ToolCall) -> ToolCall {
        self.find(call.clone()).map_or(call, |(_, meant)| meant)
    }

    /// The tool, and the call under that tool's name.
    pub fn find(&self, call: ToolCall) -> Result<(&Registered, ToolCall), Miss> {
        let named = self.get(&call.name)?;
        let is_invoke = |each: &Registered| each.tool.is_discovery && each.tool.name() == INVOKE;
        let inner = (is_invoke(named) && named.hidden.is_none()).then(|| invoke::unwrap(&call));
        let (meant, mut call) = match inner.flatten() {
            None => (named, call),
            Some(inner) => {
                let meant = self.get(&inner.name)?;
                if is_invoke(meant) {
                    return Err(Miss::Nested);
                }
                if meant.placement == Placement::Direct && meant.is_offered() {
                    return Err(Miss::Direct(inner.name));
                }
                (meant, inner)
            }
        };
        call.name = meant.tool.name().into();
        Ok((meant, call))
    }

    /// What the model is told.
    pub fn explain(&self, scope: &Scope, miss: Miss) -> String {
        let why = match miss {
            Miss::Unknown(name) => {
                format!("there is no tool `{name:.80}`. {}", self.hint(scope, &name))
            }
            Miss::Nested => format!("`{INVOKE}` can't call itself. Name the tool that is to run."),
            Miss::Direct(name) => {
                format!(
                    "`{name}` always needs approval, so `{INVOKE}` refuses it. Call it directly."
                )
            }
        };
        format!("Nothing ran: {why}")
    }

    fn get(&self, name: &str) -> Result<&Registered, Miss> {
        let places = self.places.get_or_init(|| {
            let tools = self.tools.iter().enumerate();
            tools
                .flat_map(|(at, each)| each.tool.names().map(move |name| (name.into(), at)))
                .collect()
        });
        places.get(name).map(|&at| &self.tools[at]).ok_or_else(|| Miss::Unknown(name.into()))
    }

    fn hint(&self, scope: &Scope, name: &str) -> String {
        let is_offered = |each: &&Registered| each.is_offered() && each.tool.is_granted(scope);
        let offered = Vec::from_iter(self.tools.iter().filter(is_offered));
        let names = |keep: &dyn Fn(&Registered) -> bool| -> Vec<&str> {
            let kept = offered.iter().filter(|each| keep(each));
            kept.map(|each| each.tool.name()).take(MAX_NAMES_LISTED).collect()
        };
        let mut near = names(&|each| each.tool.described.own_name == name);
        if near.is_empty() {
            near.extend(harness_schema::nearest(name, offered.iter().map(|each| each.tool.name())));
        }
        if !near.is_empty() {
            format!("Did you mean `{}`?", near.join("` or `"))
        } else if offered.is_empty() {
            "No tools are offered.".into()
        } else if offered.iter().any(|each| each.is_deferred()) {
            format!("Use one that you were given, or find one with `{SEARCH}`.")
        } else {
            format!("Use one of: {}.", names(&|_| true).join(", "))
        }
    }
}
