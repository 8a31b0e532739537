//! Builds a request's body by joining wire forms. `messages` comes last, so that each body is the
//! one before with more at its end.

use harness_sdk::prelude::*;
use harness_seams::llm::Request;
use harness_seams::message::Role;

use crate::cache::Cache;
use crate::options::Options;
use crate::wire::{Dialect, Kind, Piece, USER_FRAME};

/// Stands between a tool's result and a user's message, where a provider demands an assistant's.
const BRIDGE: &[u8] = br#",{"role":"assistant","content":"I have the results."}"#;

/// A request in wire form.
#[derive(Default)]
pub(crate) struct Prompt {
    tools: Arc<Piece>,
    /// The system prompt, then the history.
    messages: Vec<Arc<Piece>>,
}

impl Prompt {
    pub fn convert(request: &Request, dialect: &Dialect<'_>, cache: &Cache) -> Result<Self> {
        let Request { header, messages, .. } = request;
        let blobs = std::iter::once((Kind::System, &header.system))
            .chain(messages.iter().map(|message| (Kind::Message, message)))
            .chain([(Kind::Tools, &header.tools)]);
        let mut messages = cache.pieces(dialect, blobs)?;
        Ok(Self { tools: messages.pop().unwrap_or_default(), messages })
    }

    /// Whether an earlier call has this id.
    pub fn has_call(&self, id: &str) -> bool {
        self.messages.iter().flat_map(|piece| &piece.call_ids).any(|used| used == id)
    }

    pub fn body(&self, model: &str, options: &Options) -> Result<Vec<u8>> {
        let tools = self.tools.json.strip_prefix(b",");
        let length = self.messages.iter().map(|piece| piece.json.len()).sum::<usize>();
        // With the same size from step to step, the allocator need not map fresh pages each time.
        let mut body =
            Vec::with_capacity((length + self.tools.json.len() + 1024).next_power_of_two());
        serde_json::to_writer(&mut body, &options.fields(model, tools.is_some()))?;
        body.pop();
        if let Some(tools) = tools {
            body.extend(br#","tools":["#);
            body.extend(tools);
            body.push(b']');
        }
        body.extend(br#","messages":["#);
        self.write_messages(&mut body, options);
        body.extend(b"]}");
        Ok(body)
    }

    fn write_messages(&self, body: &mut Vec<u8>, options: &Options) {
        let mut previous = None;
        let pieces = self.messages.iter().filter(|piece| !piece.json.is_empty());
        for (index, piece) in pieces.enumerate() {
            let (first, last) = piece.speakers.unzip();
            let mut json = piece.json.as_slice();
            match (previous, first) {
                _ if index == 0 => json = &json[1..],
                (Some(Role::Tool), Some(Role::User)) if options.no_user_after_tool => {
                    body.extend(BRIDGE);
                }
                (Some(Role::User), Some(Role::User)) if options.join_user_messages => {
                    let (start, end) = USER_FRAME;
                    body.truncate(body.len() - end.len());
                    body.extend(br"\n\n");
                    json = &json[start.len()..];
                }
                _ => {}
            }
            body.extend(json);
            previous = last;
        }
    }
}
