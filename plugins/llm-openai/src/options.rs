//! A provider's quirks and the user's settings, and the body fields that they make.

use std::collections::BTreeMap;
use std::sync::Once;

use harness_sdk::prelude::*;
use serde_json::Map;

type Fields = Map<String, Value>;

/// What the router sends as `Dispatch::options`. The README explains each.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Options {
    effort: Option<String>,
    temperature: Option<f64>,
    max_output_tokens: Option<u64>,

    limit_field: Option<String>,
    fixed_temperature: bool,
    no_stream_options: bool,
    with_effort: Option<Fields>,
    with_no_effort: Option<Fields>,
    with_tools: Fields,
    with_model: BTreeMap<String, Fields>,
    pub key_header: Option<String>,
    pub reasoning_required: ReasoningRequired,
    pub short_ids: bool,
    pub no_user_after_tool: bool,
    pub join_user_messages: bool,
    pub quota_is_throttling: bool,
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

impl Options {
    pub fn read(options: &Value) -> Result<Self> {
        let options = Option::<Self>::deserialize(options)
            .map_err(|error| Error::config(format!("bad options for `openai-chat`: {error}")))?;
        Ok(options.unwrap_or_default())
    }

    /// All of a body's fields but `tools` and `messages`.
    pub fn fields(&self, model: &str, has_tools: bool) -> Fields {
        let mut fields = Fields::new();
        let mut set = |name: &str, value| fields.insert(name.into(), value);
        set("model", json!(model));
        set("stream", json!(true));
        if !self.no_stream_options {
            set("stream_options", json!({ "include_usage": true }));
        }
        if let Some(limit) = self.max_output_tokens {
            set(self.limit_field.as_deref().unwrap_or("max_tokens"), json!(limit));
        }
        match self.temperature {
            Some(_) if self.fixed_temperature => {
                static WARNED: Once = Once::new();
                WARNED.call_once(|| tracing::warn!("`temperature` is ignored by this provider"));
            }
            Some(temperature) => drop(set("temperature", json!(temperature))),
            None => {}
        }
        if let Some(effort) = &self.effort {
            fields.extend(self.effort_fields(effort));
        }
        if has_tools {
            fields.extend(self.with_tools.clone());
        }
        for (_, more) in self.with_model.iter().filter(|(prefix, _)| model.starts_with(*prefix)) {
            fields.extend(more.clone());
        }
        fields
    }

    fn effort_fields(&self, effort: &str) -> Fields {
        let effort = if effort == "off" { "none" } else { effort };
        let off = self.with_no_effort.as_ref().filter(|_| effort == "none");
        match off.or(self.with_effort.as_ref()) {
            Some(template) => fill(template, effort),
            None => Fields::from_iter([("reasoning_effort".into(), json!(effort))]),
        }
    }
}

fn fill(template: &Fields, effort: &str) -> Fields {
    let filled = template.iter().map(|(name, value)| match value {
        Value::Object(inner) => (name.clone(), fill(inner, effort).into()),
        _ if value == "{effort}" => (name.clone(), json!(effort)),
        _ => (name.clone(), value.clone()),
    });
    filled.collect()
}
