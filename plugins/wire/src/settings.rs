//! The user's settings, and the quirks that every dialect has.

use std::collections::BTreeMap;
use std::sync::Once;

use harness_sdk::prelude::*;
use serde_json::Map;

use crate::media::Allowance;

/// A JSON object's fields.
pub type Fields = Map<String, Value>;

/// The shared part of `Dispatch::options`. The README explains each.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The most tokens in one answer.
    pub max_output_tokens: Option<u64>,
    effort: Option<String>,
    temperature: Option<f64>,

    fixed_temperature: bool,
    with_effort: Option<Fields>,
    with_no_effort: Option<Fields>,
    with_tools: Fields,
    with_model: BTreeMap<String, Fields>,
    max_media: Option<usize>,
    max_media_bytes: Option<usize>,
    pub(crate) no_pdfs: bool,
    pub(crate) schema_mode: SchemaMode,
    pub(crate) key_header: Option<String>,
    pub(crate) quota_is_throttling: bool,
}

/// The most that a provider can do with an output schema.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SchemaMode {
    #[default]
    JsonSchema,
    JsonObject,
    Off,
}

impl Settings {
    /// The level of effort, with `none` for `off`.
    pub fn effort(&self) -> Option<&str> {
        self.effort.as_deref().map(|effort| if effort == "off" { "none" } else { effort })
    }

    /// The fields that ask for that effort: a quirk's, or else the `usual` ones for the level.
    pub fn effort_fields(&self, usual: impl FnOnce(&str) -> Value) -> Fields {
        let Some(effort) = self.effort() else { return Fields::new() };
        let off = self.with_no_effort.as_ref().filter(|_| effort == "none");
        match off.or(self.with_effort.as_ref()) {
            Some(template) => fill(template, effort),
            None => serde_json::from_value(usual(effort)).unwrap_or_default(),
        }
    }

    /// The temperature's field, unless it is unset, or `refused` here or by a quirk.
    pub fn temperature_field(&self, refused: bool) -> Option<(String, Value)> {
        let temperature = self.temperature?;
        if refused || self.fixed_temperature {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| tracing::warn!("`temperature` is ignored by this provider"));
            return None;
        }
        Some(("temperature".into(), json!(temperature)))
    }

    pub(crate) fn quirk_fields(&self, model: &str, has_tools: bool) -> Fields {
        let by_model = self.with_model.iter().filter(|(prefix, _)| model.starts_with(*prefix));
        let all = has_tools.then_some(&self.with_tools).into_iter().chain(by_model.map(|it| it.1));
        all.flat_map(Fields::clone).collect()
    }

    pub(crate) fn allowance(&self, usual: Allowance) -> Allowance {
        let count = self.max_media.unwrap_or(usual.count);
        Allowance { count, bytes: self.max_media_bytes.unwrap_or(usual.bytes), ..usual }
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
