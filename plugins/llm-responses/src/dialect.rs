//! A request's fields.

use harness_sdk::prelude::*;
use harness_seams::message::Message;
use harness_seams::tools::ToolSpec;
use harness_wire::media::Allowance;
use harness_wire::schema::{self, Format};
use harness_wire::{Ask, Dialect, Fields, Item, Piece, Settings, separate};

use crate::answer::Events;
use crate::history;

const MIN_LIMIT: u64 = 16;
const MAX_CACHE_KEY_CHARS: usize = 64;

/// It has only the quirks that every dialect has.
#[derive(Default, Deserialize, Hash)]
pub(crate) struct Responses {}

impl Dialect for Responses {
    const NAME: &'static str = "openai-responses";
    const PATH: &'static str = "/responses";
    const ANSWER: &'static str = "an OpenAI response";
    const SYSTEM: Option<&'static str> = Some("instructions");
    const HISTORY: &'static str = "input";
    const MEDIA: Allowance = Allowance { count: 100, bytes: 40 << 20, image_bytes: 20 << 20 };

    type Decoder = Events;

    fn fields(&self, ask: &Ask<'_>) -> Fields {
        let cache_key =
            ask.session.map(|id| String::from_iter(id.chars().take(MAX_CACHE_KEY_CHARS)));
        let format = Format::of(ask).map(|format| match format {
            Format::Schema(schema) => {
                let mut format = schema::described(schema);
                format["type"] = json!("json_schema");
                format
            }
            Format::Object => json!({ "type": "json_object" }),
        });
        // The log is the only state, so the provider keeps none and hands its reasoning over.
        let own = [
            ("store", json!(false)),
            ("include", json!(["reasoning.encrypted_content"])),
            ("prompt_cache_key", json!(cache_key)),
            ("max_output_tokens", json!(limit(ask.settings))),
            ("text", json!(format.map(|format| json!({ "format": format })))),
        ];
        let mut fields = Fields::from_iter(own.map(|(name, value)| (name.into(), value)));
        fields.extend(ask.settings.temperature_field(false));
        fields.extend(ask.settings.effort_fields(|level| match level {
            "none" => json!({ "reasoning": { "effort": level } }),
            _ => json!({ "reasoning": { "effort": level, "summary": "auto" } }),
        }));
        fields
    }

    // Strict is the default, and would make every optional parameter a required one.
    fn tool(ToolSpec { name, description, parameters, .. }: ToolSpec) -> Value {
        let mut tool = json!({ "type": "function", "name": name, "description": description });
        (tool["parameters"], tool["strict"]) = (parameters, false.into());
        tool
    }

    fn message(&self, message: &Message, stale: bool, piece: &mut Piece) -> Result<()> {
        history::convert(message, stale, piece)
    }

    fn write<'a>(&self, items: impl Iterator<Item = &'a Item>, _: bool, body: &mut Vec<u8>) {
        for item in items {
            separate(body);
            body.extend_from_slice(&item.json);
        }
    }

    fn decoder(settings: &Settings) -> Events {
        Events::new(limit(settings))
    }
}

fn limit(settings: &Settings) -> Option<u64> {
    settings.max_output_tokens.map(|limit| limit.max(MIN_LIMIT))
}
