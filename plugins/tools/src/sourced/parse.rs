//! Reads one set's tools.

use harness_sdk::prelude::*;
use harness_seams::tools::{Deferral, Effect, Toolset};
use serde_json::value::RawValue;

use crate::described::Described;

const MAX_DESCRIPTION_CHARACTERS: usize = 2048;

/// A [`Found`](harness_seams::tools::Found) whose schema is left as text.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Found {
    name: String,
    description: String,
    parameters: Box<RawValue>,
    effect: Effect,
    deferral: Deferral,
    always_asks: bool,
    timeout_s: Option<u64>,
    hidden: String,
}

pub struct Parsed {
    pub described: Arc<Described>,
    pub effect: Effect,
    pub deferral: Deferral,
    pub always_asks: bool,
    pub timeout_s: Option<u64>,
    pub withheld: Option<String>,
    pub notes: Vec<String>,
}

/// By name, so that a server which lists them in another order does not change the request.
pub fn all(set: &Toolset) -> Vec<Parsed> {
    let found = set.tools.parse().unwrap_or_else(|_| readable(set));
    let mut tools: Vec<Parsed> = found.into_iter().map(one).collect();
    tools.sort_by(|one, other| one.described.own_name.cmp(&other.described.own_name));
    for at in 1..tools.len() {
        if tools[at].described.own_name == tools[at - 1].described.own_name {
            tools[at].withheld = Some("an earlier tool of its origin has the same name".into());
        }
    }
    tools
}

/// One by one, so that a bad one costs no other.
fn readable(set: &Toolset) -> Vec<Found> {
    let warn = |which: &str, cause: &str| {
        tracing::warn!("{which} of {:?} can't be read: {cause:.200}", set.namespace);
    };
    let listed = set.tools.parse::<Vec<&RawValue>>();
    let listed = listed.inspect_err(|error| warn("the tools", &error.message)).unwrap_or_default();
    let read = |text: &&RawValue| {
        let found = serde_json::from_str(text.get());
        found.inspect_err(|error| warn("a tool", &error.to_string())).ok()
    };
    listed.iter().filter_map(read).collect()
}

fn one(found: Found) -> Parsed {
    let Found { name, mut description, parameters, hidden, .. } = found;
    let mut notes = Vec::new();
    if let Some((end, _)) = description.char_indices().nth(MAX_DESCRIPTION_CHARACTERS) {
        description = format!("{}…", &description[..end]);
        notes.push(format!("its description is cut at {MAX_DESCRIPTION_CHARACTERS} characters"));
    }
    Parsed {
        described: Arc::new(Described::foreign(name, description, parameters)),
        effect: found.effect,
        deferral: found.deferral,
        always_asks: found.always_asks,
        timeout_s: found.timeout_s,
        withheld: Some(hidden).filter(|why| !why.is_empty()),
        notes,
    }
}
