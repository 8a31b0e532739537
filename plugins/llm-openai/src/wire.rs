//! Converts one blob of a request to its wire form.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use harness_sdk::prelude::*;
use harness_seams::message::{Message, Origin, Part, Role, ToolCall};
use harness_seams::tools::ToolSpec;
use serde_json::Map;

use crate::chunk::REASONING_FIELDS;
use crate::options::{Options, ReasoningRequired};

const MAX_ID_LENGTH: usize = 40;
const MAX_NAME_LENGTH: usize = 64;

/// How a user's message starts, up to its text, and how it ends after that.
pub(crate) const USER_FRAME: (&[u8], &[u8]) = (br#",{"role":"user","content":""#, br#""}"#);

/// What a blob holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    System,
    Tools,
    Message,
}

/// A blob's wire form.
#[derive(Default)]
pub(crate) struct Piece {
    /// Array items, each after a comma. Empty if there is nothing to send.
    pub json: Vec<u8>,
    /// Who speaks first and last in it.
    pub speakers: Option<(Role, Role)>,
    /// The ids of its calls, as they are logged.
    pub call_ids: Vec<String>,
}

/// All that a wire form depends on, besides its blob.
#[derive(Hash)]
pub(crate) struct Dialect<'a> {
    provider: &'a str,
    model: &'a str,
    reasoning_required: ReasoningRequired,
    short_ids: bool,
}

impl<'a> Dialect<'a> {
    pub fn new(origin: &'a Origin, options: &Options) -> Self {
        let Options { reasoning_required, short_ids, .. } = *options;
        Self { provider: &origin.provider, model: &origin.model, reasoning_required, short_ids }
    }

    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }

    pub fn convert(&self, kind: Kind, blob: &Blob) -> Result<Piece> {
        let mut piece = Piece::default();
        match kind {
            Kind::System | Kind::Tools if blob.is_empty() => {}
            Kind::System => piece.push(&said("system", &String::from_utf8_lossy(blob)))?,
            Kind::Tools => {
                for ToolSpec { name, description, parameters, .. } in blob.parse::<Vec<_>>()? {
                    let function = json!({ "name": name, "description": description, "parameters": parameters });
                    piece.push(&json!({ "type": "function", "function": function }))?;
                }
            }
            Kind::Message => self.message(&blob.parse()?, &mut piece)?,
        }
        piece.json.shrink_to_fit();
        Ok(piece)
    }

    fn message(&self, message: &Message, piece: &mut Piece) -> Result<()> {
        for result in message.results() {
            let id = self.id(&result.call_id);
            piece.say(
                Role::Tool,
                &json!({ "role": "tool", "tool_call_id": id, "content": result.text }),
            )?;
        }
        let text = message.text();
        piece.call_ids = message.calls().map(|call| call.id.clone()).collect();
        match message.role {
            // Providers refuse an assistant's message that is empty.
            Role::Assistant if text.is_empty() && piece.call_ids.is_empty() => Ok(()),
            Role::Assistant => piece.say(Role::Assistant, &self.assistant(message, &text)),
            _ if text.is_empty() && piece.speakers.is_some() => Ok(()),
            _ => piece.say(Role::User, &said("user", &text)),
        }
    }

    fn assistant(&self, message: &Message, text: &str) -> Value {
        let origin = message.origin.as_ref();
        let own = origin.is_some_and(|by| by.provider == self.provider && by.model == self.model);
        let calls = Vec::from_iter(message.calls().map(|call| self.call(call, own)));
        let mut wire = said("assistant", text);
        let required = match self.reasoning_required {
            ReasoningRequired::Never => false,
            ReasoningRequired::WithCalls => !calls.is_empty(),
            ReasoningRequired::Always => true,
        };
        if required {
            wire["reasoning_content"] = json!("");
        }
        if own {
            for (field, reasoning) in reasoning_by_field(message) {
                wire[field] = reasoning;
            }
            echo(&message.opaque, "reasoning_details", &mut wire);
        }
        if !calls.is_empty() {
            wire["tool_calls"] = calls.into();
        }
        wire
    }

    fn call(&self, call: &ToolCall, own: bool) -> Value {
        let function = json!({ "name": legal_name(&call.name), "arguments": call.arguments });
        let mut wire = json!({ "id": self.id(&call.id), "type": "function", "function": function });
        if own {
            echo(&call.opaque, "extra_content", &mut wire);
        }
        wire
    }

    /// `id`, or a stand-in that the provider takes. It is the same for a call and its result.
    fn id<'i>(&self, id: &'i str) -> Cow<'i, str> {
        let fits = match self.short_ids {
            true => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            false => id.len() <= MAX_ID_LENGTH,
        };
        if fits { id.into() } else { short_id(id).into() }
    }
}

impl Piece {
    fn push(&mut self, item: &Value) -> Result<()> {
        self.json.push(b',');
        Ok(serde_json::to_writer(&mut self.json, item)?)
    }

    fn say(&mut self, role: Role, item: &Value) -> Result<()> {
        self.speakers = Some((self.speakers.map_or(role, |(first, _)| first), role));
        self.push(item)
    }
}

fn said(role: &str, text: &str) -> Value {
    json!({ "role": role, "content": text })
}

fn echo(opaque: &Value, field: &str, wire: &mut Value) {
    if let Some(value) = opaque.get(field) {
        wire[field] = value.clone();
    }
}

/// The message's reasoning, under the names that it came by.
fn reasoning_by_field(message: &Message) -> Map<String, Value> {
    let text = |field: &str| {
        String::from_iter(message.parts.iter().filter_map(|part| match part {
            Part::Reasoning(part) if part.opaque["field"] == field => Some(part.text.as_str()),
            _ => None,
        }))
    };
    let fields = REASONING_FIELDS.into_iter().map(|field| (field, text(field)));
    fields
        .filter(|(_, text)| !text.is_empty())
        .map(|(field, text)| (field.into(), text.into()))
        .collect()
}

/// A model can invent a name that its provider then refuses in the history.
fn legal_name(name: &str) -> String {
    let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if name.is_empty() {
        "_".into()
    } else {
        name.chars().take(MAX_NAME_LENGTH).map(legal).collect()
    }
}

/// Nine letters and digits. The hash is FNV-1a, which unlike std's is the same in every release.
fn short_id(id: &str) -> String {
    const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let hash = id.bytes().fold(0xcbf2_9ce4_8422_2325, mix);
    (0..9).map(|place| char::from(DIGITS[(hash / 62_u64.pow(place) % 62) as usize])).collect()
}
