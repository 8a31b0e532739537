//! What this plugin logs. Folders are absolute paths.

use std::collections::BTreeMap;

use harness_sdk::prelude::*;
use harness_seams::fs::snapshots::Stretch;
use harness_seams::session::EventData;

/// A text for each folder.
pub type ByFolder = BTreeMap<String, String>;

/// A turn is about to change something.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Before {
    /// Each folder's snapshot.
    pub snapshots: BTreeMap<String, String>,
    /// Why a folder has no snapshot.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub missed: BTreeMap<String, String>,
    /// The machine that the folders are on, unless it is this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub world: Option<String>,
}

/// A turn that had a checkpoint has ended.
#[derive(Serialize, Deserialize)]
pub struct After {
    /// Each folder's snapshot.
    pub snapshots: BTreeMap<String, String>,
}

/// What a rewind takes back.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// The files and the conversation.
    Both,
    /// Only the conversation.
    Conversation,
    /// Only the files.
    Files,
}

/// A rewind is about to change something.
#[derive(Serialize, Deserialize)]
pub struct Begin {
    /// It goes back to just before this event: a turn's start, or the rewind that it undoes.
    pub to: u64,
    /// What it takes back.
    pub part: Part,
    /// The files as they are first.
    #[serde(flatten)]
    pub before: Before,
}

/// A rewind has ended. If it took the conversation back, the event has `restores`.
#[derive(Serialize, Deserialize)]
pub struct End {
    /// What it did, for a transcript.
    pub summary: String,
    /// Each folder's snapshots around it.
    pub stretches: BTreeMap<String, Stretch>,
    /// What the model is told when the next turn begins.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
    /// The note of the rewind that this one undid in full. If the model is yet to read that, it
    /// reads neither.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub withdraws: String,
}

impl Part {
    pub fn has_files(self) -> bool {
        self != Self::Conversation
    }

    pub fn has_conversation(self) -> bool {
        self != Self::Files
    }
}

impl EventData for Before {
    const TYPE: &'static str = "checkpoint/before";
}

impl EventData for After {
    const TYPE: &'static str = "checkpoint/after";
}

impl EventData for Begin {
    const TYPE: &'static str = "rewind/begin";
}

impl EventData for End {
    const TYPE: &'static str = "rewind/end";
}
