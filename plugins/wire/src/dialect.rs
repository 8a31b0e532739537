//! What an adapter supplies.

use std::hash::Hash;

use harness_sdk::prelude::*;
use harness_seams::llm::Header;
use harness_seams::message::Message;
use harness_seams::tools::ToolSpec;
use serde::de::DeserializeOwned;

use crate::media::Allowance;
use crate::{Answer, Fields, Item, Live, Piece, Settings};

/// How one protocol writes a request. A value holds its own quirks, read from the options.
pub trait Dialect: Default + DeserializeOwned + Hash + Send + Sync + 'static {
    /// The adapter's name.
    const NAME: &'static str;
    /// What follows the base URL.
    const PATH: &'static str;
    /// What an answer is called in an error, such as "a chat completion".
    const ANSWER: &'static str;
    /// The field for the system prompt, unless that is the history's first item.
    const SYSTEM: Option<&'static str>;
    /// The field for the history.
    const HISTORY: &'static str;
    /// The header for the key.
    const KEY_HEADER: &'static str = "authorization";
    /// Headers that every request has.
    const HEADERS: &'static [(&'static str, &'static str)] = &[];
    /// How much media a request may hold, unless a quirk says otherwise.
    const MEDIA: Allowance;

    /// Reads its answers.
    type Decoder: Decoder;

    /// The body's fields, but for the model, `stream`, the system prompt, tools and history.
    fn fields(&self, ask: &Ask<'_>) -> Fields;

    /// A tool's wire form.
    fn tool(spec: ToolSpec) -> Value;

    /// Converts a message, from which all that this model must not get has been taken. If it is
    /// `stale`, what precedes it has changed, and reasoning that is bound to that must go too.
    fn message(&self, message: &Message, stale: bool, piece: &mut Piece) -> Result<()>;

    /// Writes the history's items into their array. If it `resumes`, the last is an answer that
    /// the provider paused.
    fn write<'a>(&self, items: impl Iterator<Item = &'a Item>, resumes: bool, body: &mut Vec<u8>);

    /// A reader for one answer.
    fn decoder(settings: &Settings) -> Self::Decoder;
}

/// What a body's fields depend on.
pub struct Ask<'a> {
    /// All of the request but its history.
    pub header: &'a Header,
    /// The user's settings, and the quirks that every dialect has.
    pub settings: &'a Settings,
    /// The session's id, if there is one.
    pub session: Option<&'a str>,
}

/// Builds one answer from its events.
pub trait Decoder: Send + 'static {
    /// Whether more, such as the usage, may follow the terminal marker.
    const HAS_TRAILER: bool = false;

    /// Whether an event of this name is the protocol's own, and so has to be readable.
    fn owns(name: &[u8]) -> bool;

    /// Takes in an event's data, or a `whole` body that is not a stream.
    fn push(&mut self, json: &str, whole: bool) -> Result<(), Fault>;

    /// Whether the terminal marker has come.
    fn is_finished(&self) -> bool;

    /// About how many bytes it holds.
    fn size(&self) -> usize;

    /// The text and reasoning so far.
    fn live(&mut self) -> &mut Live;

    /// The answer. Called only once it is finished.
    fn finish(self) -> Answer;
}

/// Why a decoder did not take an event.
#[derive(Debug)]
pub enum Fault {
    /// It does not have the protocol's shape.
    Unreadable(serde_json::Error),
    /// It is the provider's report of an error: its JSON, or plain words.
    Reported(String),
    /// The answer has more than [`MAX_CALLS`](crate::MAX_CALLS) calls.
    TooManyCalls,
}

impl From<serde_json::Error> for Fault {
    fn from(cause: serde_json::Error) -> Self {
        Self::Unreadable(cause)
    }
}
