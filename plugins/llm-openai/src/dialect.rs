//! The protocol's quirks, and a request's fields.

use harness_sdk::prelude::*;
use harness_seams::message::Message;
use harness_seams::tools::ToolSpec;
use harness_wire::media::Allowance;
use harness_wire::schema::{self, Format};
use harness_wire::{Ask, Dialect, Fields, Item, Piece, Settings};

use crate::answer::Chunks;
use crate::history;

/// The README explains each.
#[derive(Default, Deserialize, Hash)]
#[serde(default)]
pub(crate) struct Chat {
    limit_field: Option<String>,
    no_stream_options: bool,
    pub reasoning_required: ReasoningRequired,
    pub short_ids: bool,
    pub no_user_after_tool: bool,
    pub join_user_messages: bool,
}

/// Which of the model's past messages must have `reasoning_content`, if only an empty one.
#[derive(Clone, Copy, Default, Deserialize, Hash)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReasoningRequired {
    #[default]
    Never,
    WithCalls,
    Always,
}

impl Dialect for Chat {
    const NAME: &'static str = "openai-chat";
    const PATH: &'static str = "/chat/completions";
    const ANSWER: &'static str = "a chat completion";
    const SYSTEM: Option<&'static str> = None;
    const HISTORY: &'static str = "messages";
    const MEDIA: Allowance = Allowance { count: 50, bytes: 18 << 20, image_bytes: 18 << 20 };

    type Decoder = Chunks;

    fn fields(&self, ask: &Ask<'_>) -> Fields {
        let mut fields = Fields::new();
        if !self.no_stream_options {
            fields.insert("stream_options".into(), json!({ "include_usage": true }));
        }
        let limit_field = self.limit_field.as_deref().unwrap_or("max_tokens");
        fields.insert(limit_field.into(), json!(ask.settings.max_output_tokens));
        fields.extend(ask.settings.temperature_field(false));
        fields.extend(ask.settings.effort_fields(|level| json!({ "reasoning_effort": level })));
        let format = Format::of(ask).map(|format| match format {
            Format::Schema(it) => {
                json!({ "type": "json_schema", "json_schema": schema::described(it) })
            }
            Format::Object => json!({ "type": "json_object" }),
        });
        fields.insert("response_format".into(), format.into());
        fields
    }

    fn tool(ToolSpec { name, description, parameters, .. }: ToolSpec) -> Value {
        let mut tool =
            json!({ "type": "function", "function": { "name": name, "description": description } });
        // `json!` would copy it.
        tool["function"]["parameters"] = parameters;
        tool
    }

    fn message(&self, message: &Message, stale: bool, piece: &mut Piece) -> Result<()> {
        history::convert(self, message, stale, piece)
    }

    fn write<'a>(&self, items: impl Iterator<Item = &'a Item>, _: bool, body: &mut Vec<u8>) {
        history::write(self, items, body);
    }

    fn decoder(_: &Settings) -> Chunks {
        Chunks::default()
    }
}
