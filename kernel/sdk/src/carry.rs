//! Carries fields that a waterfall listener does not know on to the next one.
//!
//! Contracts grow by optional fields. Without this, an older listener that reads a value and
//! writes it again would strip them.

use harness_abi::Envelope;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_ignored::Path;
use serde_json::Value;

use crate::Result;
use crate::codec::{Attachments, encode, misfit};

/// The fields that were left unread, and the attachments that they may name.
#[derive(Default)]
pub(crate) struct Unknown {
    fields: Vec<Field>,
    attachments: Attachments,
}

struct Field {
    /// A JSON pointer to the object that holds it.
    parent: String,
    key: String,
    value: Value,
}

impl Unknown {
    pub fn decode<T: DeserializeOwned>(envelope: Envelope) -> Result<(T, Self)> {
        let (head, attachments) = Attachments::open(envelope);
        let mut unread = Vec::new();
        let (value, attachments) = attachments.lend(|| {
            let mut note = |path: Path<'_>| {
                if let Path::Map { parent, key } = path {
                    unread.push((pointer(parent), key));
                }
            };
            let mut json = serde_json::Deserializer::from_str(&head);
            T::deserialize(serde_ignored::Deserializer::new(&mut json, &mut note))
        });
        Ok((value.map_err(misfit)?, Self::keep(&head, unread, attachments)?))
    }

    pub fn encode<T: Serialize>(&mut self, value: &T) -> Result<Envelope> {
        if self.fields.is_empty() {
            return encode(value);
        }
        let (head, attachments) = self.seed().lend(|| serde_json::to_string(value));
        Ok(attachments.seal(self.restore(&head.map_err(misfit)?)?))
    }

    fn keep(head: &str, unread: Vec<(String, String)>, attachments: Attachments) -> Result<Self> {
        if unread.is_empty() {
            return Ok(Self::default());
        }
        let head: Value = serde_json::from_str(head).map_err(misfit)?;
        let fields = unread.into_iter().filter_map(|(parent, key)| {
            let value = head.pointer(&parent)?.get(&key)?.clone();
            Some(Field { parent, key, value })
        });
        Ok(Self { fields: fields.collect(), attachments })
    }

    /// New attachments go after the old ones, so that the indexes in unread fields stay right.
    fn seed(&mut self) -> Attachments {
        Attachments {
            blobs: self.attachments.blobs.clone(),
            streams: self.attachments.streams.iter_mut().map(Option::take).collect(),
            handlers: self.attachments.handlers.clone(),
        }
    }

    fn restore(&self, head: &str) -> Result<String> {
        let mut head: Value = serde_json::from_str(head).map_err(misfit)?;
        for Field { parent, key, value } in &self.fields {
            if let Some(Value::Object(object)) = head.pointer_mut(parent) {
                object.entry(key).or_insert_with(|| value.clone());
            }
        }
        Ok(head.to_string())
    }
}

fn pointer(path: &Path<'_>) -> String {
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}/{index}", pointer(parent)),
        Path::Map { parent, key } => {
            format!("{}/{}", pointer(parent), key.replace('~', "~0").replace('/', "~1"))
        }
        Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => pointer(parent),
    }
}
