//! The provider-neutral form of a conversation. It is also the form in the session log.

use harness_sdk::prelude::*;

/// What a provider adds around a message.
const FRAME_TOKENS: u64 = 6;
const USUAL_MEDIA_TOKENS: u64 = 1600;

/// Four ASCII characters are a token, as are two of another alphabet, and one CJK character.
pub fn estimate_tokens(text: &str) -> u64 {
    if text.is_ascii() {
        return (text.len() as u64).div_ceil(4);
    }
    let quarters = |byte: u8| match byte {
        0x00..=0x7f => 1,
        0x80..=0xbf => 0,
        0xc0..=0xdf => 2,
        _ => 4,
    };
    text.bytes().map(quarters).sum::<u64>().div_ceil(4)
}

/// Who speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The person, or a plugin on their side.
    User,
    /// The model.
    Assistant,
    /// One tool's result.
    Tool,
}

/// A piece of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Text for the other side.
    Text(Text),
    /// The model's thinking.
    Reasoning(Text),
    /// An image or a PDF, in a user's message.
    Media(Media),
    /// The model asks for a tool.
    ToolCall(ToolCall),
    /// The answer to one such call.
    ToolResult(ToolResult),
    /// A kind that this version does not know.
    #[serde(other)]
    Unknown,
}

record! {
    /// One entry of the history. It travels as a blob of JSON, written once.
    #[derive(Clone, PartialEq)]
    pub struct Message {
        /// Who speaks.
        role: Role,
        /// What they say.
        parts: Vec<Part>,
    } optional {
        /// The model that wrote it. Reasoning and `opaque` fields go back to that model alone.
        origin: Option<Origin>,
        /// What the adapter must send back with it.
        opaque: Value,
        /// What added it, if it speaks as the user and the person did not write it.
        source: String,
        /// What a front end shows in place of its text, such as the command that it came from.
        shown: String,
        /// Compaction keeps it unchanged, with the rest of its step.
        pinned: bool,
    }

    /// An image, a PDF, or speech for a realtime model. It is kept in the log itself, so that a session stays whole.
    #[derive(Clone, PartialEq)]
    pub struct Media {
        /// `image/png`, `image/jpeg`, `image/gif`, `image/webp`, `application/pdf` or `audio/wav`.
        media_type: String,
        /// The bytes, in base64.
        data: String,
    } optional {
        /// The file that it came from.
        name: String,
        /// About how many tokens it takes, if that is known.
        tokens: u64,
    }

    /// The model that wrote a message.
    #[derive(Clone, PartialEq)]
    pub struct Origin {
        /// The provider's name.
        provider: String,
        /// The model's name.
        model: String,
    }

    /// Text or reasoning.
    #[derive(Clone, PartialEq)]
    pub struct Text {
        /// The words.
        text: String,
    } optional {
        /// What the adapter must send back with it.
        opaque: Value,
    }

    /// The model's request to run a tool.
    #[derive(Clone, PartialEq)]
    pub struct ToolCall {
        /// Pairs it with its result.
        id: String,
        /// The tool.
        name: String,
        /// The text of a JSON object, always valid: `{}` if there is a defect.
        arguments: String,
    } optional {
        /// Why the call must not run.
        defect: Option<Defect>,
        /// What the adapter must send back with it.
        opaque: Value,
    }

    /// Arguments that were cut off or don't parse.
    #[derive(Clone, PartialEq)]
    pub struct Defect {
        /// What the model sent.
        received: String,
        /// What is wrong with it.
        reason: String,
    } optional {
        /// They stopped early, and are not merely malformed.
        cut: bool,
    }

    /// What the model is told of a call.
    #[derive(Clone, PartialEq)]
    pub struct ToolResult {
        /// The call's id.
        call_id: String,
        /// The output, or what went wrong.
        text: String,
    } optional {
        /// The call failed or was refused.
        is_error: bool,
        /// Images and PDFs that go with the text.
        media: Vec<Media>,
    }
}

impl Media {
    /// Whether it is sound, which only a realtime model takes.
    pub fn is_audio(&self) -> bool {
        self.media_type.starts_with("audio/")
    }
}

impl Message {
    /// A user's message of plain text.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, [Part::Text(Text::new(text))])
    }

    /// Its text parts, joined.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// About how many tokens it takes.
    pub fn tokens(&self) -> u64 {
        let media =
            |media: &Media| if media.tokens > 0 { media.tokens } else { USUAL_MEDIA_TOKENS };
        let parts = self.parts.iter().map(|part| match part {
            Part::Text(text) | Part::Reasoning(text) => estimate_tokens(&text.text),
            Part::Media(one) => media(one),
            Part::ToolCall(call) => FRAME_TOKENS * 4 + estimate_tokens(&call.arguments),
            Part::ToolResult(result) => {
                FRAME_TOKENS * 2
                    + estimate_tokens(&result.text)
                    + result.media.iter().map(media).sum::<u64>()
            }
            Part::Unknown => 0,
        });
        FRAME_TOKENS + parts.sum::<u64>()
    }

    /// Its tool calls, in order.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    /// Its tool results, in order.
    pub fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.parts.iter().filter_map(|part| match part {
            Part::ToolResult(result) => Some(result),
            _ => None,
        })
    }
}
