//! One event of a log, and what a client may see of it.

use harness_sdk::prelude::*;
use harness_seams::session::events::{
    RequestError, RequestHeader, SessionStart, TurnEnd, UserAttachment, WorkspaceChanged,
};
use harness_seams::session::{Event, EventData};

/// It is parsed whole only when that is needed.
#[derive(Deserialize)]
pub struct Line {
    #[serde(rename = "type")]
    pub kind: String,
    /// 0 for an event that was only published.
    #[serde(default)]
    pub seq: u64,
    #[serde(skip)]
    json: Option<Blob>,
}

impl Line {
    /// Those of a batch that can be read.
    pub fn all(batch: &Blobs) -> impl Iterator<Item = Self> {
        batch
            .iter()
            .filter_map(|json| Some(Self { json: Some(json.clone()), ..json.parse().ok()? }))
    }

    pub fn is<T: EventData>(&self) -> bool {
        self.kind == T::TYPE
    }

    pub fn event(&self) -> Option<Event> {
        self.json.as_ref()?.parse().ok()
    }

    pub fn get<T: EventData>(&self) -> Option<T> {
        self.is::<T>().then(|| self.event()?.get()).flatten()
    }

    /// Only an admin sees the system prompt, the tools' schemas, and the server's own paths and URLs.
    pub fn shown(&self, is_admin: bool) -> Blob {
        let hidden: &[(&str, &str)] = match self.kind.as_str() {
            _ if is_admin => &[],
            RequestHeader::TYPE => &[("/data", "system"), ("/data", "tools")],
            SessionStart::TYPE | WorkspaceChanged::TYPE | "rules/allowed" => {
                &[("/data", "workspace")]
            }
            UserAttachment::TYPE => &[("/data", "location")],
            RequestError::TYPE | TurnEnd::TYPE => &[("/data/error", "place")],
            _ => &[],
        };
        let json = self.json.clone().unwrap_or_else(|| Blob::new("{}"));
        if hidden.is_empty() {
            return json;
        }
        let mut event: Value = json.parse().unwrap_or_default();
        for (within, key) in hidden {
            event
                .pointer_mut(within)
                .and_then(Value::as_object_mut)
                .map(|fields| fields.shift_remove(*key));
        }
        event.to_string().into()
    }
}
