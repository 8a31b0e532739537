//! Reads one set's tools, and makes each fit to be shown to a model.

use harness_sdk::prelude::*;
use harness_seams::tools::{Deferral, Effect, Found, Toolset};
use serde_json::value::RawValue;

use crate::mend::{self, Mended};
use crate::tool::Described;

const MAX_DESCRIPTION_CHARACTERS: usize = 2048;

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
    let warn = |which: &str, cause: &str| {
        tracing::warn!("{which} of {:?} can't be read: {cause:.200}", set.namespace);
    };
    let listed = set.tools.parse::<Vec<&RawValue>>();
    let listed = listed.inspect_err(|error| warn("the tools", &error.message)).unwrap_or_default();
    // One by one, so that a bad one costs no other.
    let found = listed.iter().filter_map(|text| {
        serde_json::from_str(text.get())
            .inspect_err(|error| warn("a tool", &error.to_string()))
            .ok()
    });
    let mut tools: Vec<Parsed> = found.map(one).collect();
    tools.sort_by(|one, other| one.described.own_name.cmp(&other.described.own_name));
    for at in 1..tools.len() {
        if tools[at].described.own_name == tools[at - 1].described.own_name {
            tools[at].withheld = Some("an earlier tool of its origin has the same name".into());
        }
    }
    tools
}

fn one(found: Found) -> Parsed {
    let Found { name, mut description, parameters, hidden, .. } = found;
    let mut withheld = Some(hidden).filter(|why| !why.is_empty());
    let Mended { schema, mut notes } = mend::schema(&parameters).unwrap_or_else(|why| {
        withheld.get_or_insert(why);
        Mended { schema: Value::Null, notes: Vec::new() }
    });
    if let Some((end, _)) = description.char_indices().nth(MAX_DESCRIPTION_CHARACTERS) {
        description = format!("{}…", &description[..end]);
        notes.push(format!("its description is cut at {MAX_DESCRIPTION_CHARACTERS} characters"));
    }
    let original = Some(parameters).filter(|it| describes_an_object(it) && *it != schema);
    Parsed {
        described: Arc::new(Described::new(name, description, schema, original)),
        effect: found.effect,
        deferral: found.deferral,
        always_asks: found.always_asks,
        timeout_s: found.timeout_s,
        withheld,
        notes,
    }
}

fn describes_an_object(schema: &Value) -> bool {
    match &schema["type"] {
        Value::Null => schema.is_object(),
        Value::Array(types) => types.iter().any(|kind| kind == "object"),
        kind => kind == "object",
    }
}
