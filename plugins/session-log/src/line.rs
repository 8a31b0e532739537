//! One line of the log.

use std::borrow::Cow;
use std::time::{SystemTime, UNIX_EPOCH};

use harness_sdk::prelude::*;
use harness_seams::session::{NewEvent, Span};
use serde_json::value::RawValue;

/// The version in `session/start`. It changes only if an older reader would misread a log.
pub const FORMAT: u32 = 1;

/// The fields that every event has, borrowed from its line.
#[derive(Serialize, Deserialize)]
pub struct Fields<'a, Data = serde::de::IgnoredAny> {
    #[serde(rename = "type", borrow)]
    pub kind: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<u128>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Data>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub message: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Span>,
}

impl<'a> Fields<'a> {
    /// `None` unless `json` is a whole logged event.
    pub fn read(json: &'a [u8]) -> Option<(u64, Self)> {
        let fields: Self = serde_json::from_slice(json).ok()?;
        Some((fields.seq?, fields))
    }
}

/// An event on its way to the file or to subscribers.
#[derive(Clone)]
pub struct Line {
    pub kind: Arc<str>,
    /// Its own number if it is logged, and else that of the last one that was.
    pub seq: u64,
    pub is_logged: bool,
    /// With no line end.
    pub json: Blob,
}

impl Line {
    pub fn new(event: &NewEvent, seq: u64, is_logged: bool) -> Result<Self> {
        let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        let mut json = serde_json::to_vec(&Fields {
            kind: event.kind.as_str().into(),
            seq: is_logged.then_some(seq),
            time: is_logged.then(now),
            data: Some(&event.data).filter(|data| !data.is_null()),
            message: event.message.as_ref().map(Blob::parse).transpose()?,
            tokens: Some(event.tokens).filter(|tokens| *tokens > 0),
            replaces: event.replaces,
        })?;
        // A message is copied as it came, and may be pretty-printed. JSON has no other raw newline.
        if memchr::memchr(b'\n', &json).is_some() {
            json.retain(|byte| *byte != b'\n');
        }
        Ok(Self { kind: event.kind.as_str().into(), seq, is_logged, json: json.into() })
    }
}
