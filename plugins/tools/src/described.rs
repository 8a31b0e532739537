//! What a tool says of itself, whatever other tools there are.

use std::sync::OnceLock;

use harness_sdk::prelude::*;
use harness_seams::message::estimate_tokens;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::mend::{self, Mended};

/// Of the keys around a name, a description and a schema.
const FRAME_TOKENS: u64 = 10;

pub struct Described {
    /// What its handler knows it by.
    pub own_name: String,
    pub description: String,
    /// A stranger's schema. It is read when first needed, and that of a deferred tool seldom is.
    text: Option<Box<RawValue>>,
    schema: OnceLock<Schema>,
    measure: OnceLock<Measure>,
}

#[derive(Default)]
pub struct Schema {
    /// As the model sees it.
    pub shown: Value,
    /// What arguments must fit, if that is not `shown`.
    pub original: Option<Value>,
    /// What was changed.
    pub notes: Vec<String>,
    /// Why no model can be shown it.
    pub fault: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Measure {
    /// What it adds to a request, going by its schema before any mending.
    pub tokens: u64,
    pub hash: u64,
}

impl Described {
    pub fn native(own_name: String, description: String, shown: Value) -> Self {
        let schema = Schema { shown, ..Schema::default() }.into();
        Self { own_name, description, text: None, schema, measure: OnceLock::new() }
    }

    pub fn foreign(own_name: String, description: String, schema: Box<RawValue>) -> Self {
        let (text, schema) = (Some(schema), OnceLock::new());
        Self { own_name, description, text, schema, measure: OnceLock::new() }
    }

    pub fn schema(&self) -> &Schema {
        self.schema.get_or_init(|| {
            let read = read(self.text.as_deref().map_or("", RawValue::get));
            read.unwrap_or_else(|why| Schema { fault: Some(why), ..Schema::default() })
        })
    }

    pub fn measure(&self) -> Measure {
        *self.measure.get_or_init(|| {
            let schema = match &self.text {
                Some(text) => text.get(),
                None => &self.schema().shown.to_string(),
            };
            let parts = [&self.own_name, &self.description, schema];
            Measure {
                tokens: FRAME_TOKENS + parts.into_iter().map(estimate_tokens).sum::<u64>(),
                hash: parts.iter().fold(0, |seed, part| xxh3_64_with_seed(part.as_bytes(), seed)),
            }
        })
    }
}

fn read(text: &str) -> Result<Schema, String> {
    let original: Value =
        serde_json::from_str(text).map_err(|error| format!("its schema can't be read: {error}"))?;
    let Mended { schema: shown, notes } = mend::schema(&original)?;
    let original = Some(original).filter(|it| describes_an_object(it) && *it != shown);
    Ok(Schema { shown, original, notes, fault: None })
}

fn describes_an_object(schema: &Value) -> bool {
    match &schema["type"] {
        Value::Null => schema.is_object(),
        Value::Array(types) => types.iter().any(|kind| kind == "object"),
        kind => kind == "object",
    }
}
