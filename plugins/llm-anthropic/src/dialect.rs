//! The protocol's quirks, and a request's fields.

use harness_sdk::prelude::*;
use harness_seams::message::Message;
use harness_seams::tools::ToolSpec;
use harness_wire::leaf::items;
use harness_wire::media::Allowance;
use harness_wire::schema::{self, Format};
use harness_wire::{Ask, Dialect, Fields, Item, Piece, Settings};

use crate::answer::Blocks;
use crate::history;

/// The protocol demands a limit, and every current model allows this one.
const USUAL_LIMIT: u64 = 32_000;
/// The limit may count towards the window, so an unset one is at most this part of it.
const WINDOW_SHARE: u64 = 5;
const MIN_BUDGET: u64 = 1024;

/// The README explains each.
#[derive(Default, Deserialize, Hash)]
#[serde(default)]
pub(crate) struct Messages {
    budget_models: Vec<String>,
    no_cache_control: bool,
    join_user_messages: bool,
}

impl Dialect for Messages {
    const NAME: &'static str = "anthropic";
    const PATH: &'static str = "/messages";
    const ANSWER: &'static str = "an Anthropic message";
    const SYSTEM: Option<&'static str> = Some("system");
    const HISTORY: &'static str = "messages";
    const KEY_HEADER: &'static str = "x-api-key";
    // The next version refuses `temperature` for every model.
    const HEADERS: &'static [(&'static str, &'static str)] = &[("anthropic-version", "2023-06-01")];
    // Beyond 20 images, none may be over 2,000 pixels, which is what `media` shrinks them to.
    const MEDIA: Allowance = Allowance { count: 100, bytes: 26 << 20, image_bytes: 5 << 20 };

    type Decoder = Blocks;

    fn fields(&self, ask: &Ask<'_>) -> Fields {
        let route = &ask.header.route;
        let share = route.context_window.map_or(USUAL_LIMIT, |window| window / WINDOW_SHARE);
        let limit = ask.settings.max_output_tokens.unwrap_or(share.clamp(1, USUAL_LIMIT));
        let mut fields = Fields::from_iter([("max_tokens".into(), json!(limit))]);
        fields
            .extend(ask.settings.effort_fields(|level| self.thinking(&route.model, level, limit)));
        let thinks = fields.get("thinking").is_some_and(|it| it["type"] != "disabled");
        fields.extend(ask.settings.temperature_field(thinks));
        // There is no lenient mode: a schema is either enforced or refused.
        if let Some(Format::Schema(schema)) = Format::of(ask)
            && schema::is_strict(schema, &[])
            && let Value::Object(config) = fields.entry("output_config").or_insert(json!({}))
        {
            config.insert("format".into(), json!({ "type": "json_schema", "schema": schema }));
        }
        // At the top level it marks the last block, and leaves the history's bytes alone.
        if !self.no_cache_control {
            fields.insert("cache_control".into(), json!({ "type": "ephemeral" }));
        }
        fields
    }

    fn tool(ToolSpec { name, description, parameters, .. }: ToolSpec) -> Value {
        let mut tool = json!({ "name": name, "description": description });
        tool["input_schema"] = flat(parameters).into();
        tool
    }

    fn message(&self, message: &Message, stale: bool, piece: &mut Piece) -> Result<()> {
        history::convert(message, stale, piece)
    }

    fn write<'a>(&self, items: impl Iterator<Item = &'a Item>, resumes: bool, body: &mut Vec<u8>) {
        history::write(items, self.join_user_messages, resumes, body);
    }

    fn decoder(_: &Settings) -> Blocks {
        Blocks::default()
    }
}

impl Messages {
    fn thinking(&self, model: &str, level: &str, limit: u64) -> Value {
        let off = json!({ "thinking": { "type": "disabled" } });
        if level == "none" {
            return off;
        }
        if !self.budget_models.iter().any(|prefix| model.starts_with(prefix)) {
            let effort = if level == "minimal" { "low" } else { level };
            return json!({ "thinking": { "type": "adaptive" }, "output_config": { "effort": effort } });
        }
        let wanted = match level {
            "minimal" => MIN_BUDGET,
            "low" => 2048,
            "medium" => 8192,
            "high" => 16_384,
            _ => limit,
        };
        // The budget is part of the limit, and must leave room for the answer.
        match wanted.min(limit - limit / 4) {
            ..MIN_BUDGET => off,
            budget => json!({ "thinking": { "type": "enabled", "budget_tokens": budget } }),
        }
    }
}

/// A tool's schema with no choice at its root, which is refused. The branches' properties become
/// optional ones; the registry still checks a call against the whole schema.
fn flat(schema: Value) -> Fields {
    let mut schema: Fields = serde_json::from_value(schema).unwrap_or_default();
    schema.insert("type".into(), json!("object"));
    for keyword in ["anyOf", "oneOf", "allOf"] {
        let Some(branches) = schema.shift_remove(keyword) else { continue };
        let Value::Object(own) = schema.entry("properties").or_insert(json!({})) else { continue };
        let theirs = items(&branches).iter().filter_map(|branch| branch["properties"].as_object());
        for (name, property) in theirs.flatten() {
            let known = own.entry(name).or_insert_with(|| property.clone());
            if known != property {
                *known = json!({ "anyOf": [known, property] });
            }
        }
    }
    schema
}
