//! Writes an argument in one of OpenAPI's styles.

use harness_sdk::prelude::*;
use harness_seams::apis::{Parameter, Style};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Makes a piece of the caller's text safe for where it goes. The separators between pieces are not passed to it.
pub type Escape = fn(&str) -> String;

pub fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// For a path or a header.
pub fn single(parameter: &Parameter, value: &Value, escape: Escape) -> String {
    let name = escape(&parameter.name);
    let explodes = parameter.explode && (value.is_array() || value.is_object());
    match parameter.style {
        Style::Json => escape(&value.to_string()),
        Style::Label => {
            format!(".{}", pieces(value, explodes, escape).join(if explodes { "." } else { "," }))
        }
        Style::Matrix if explodes && value.is_object() => {
            format!(";{}", pieces(value, true, escape).join(";"))
        }
        Style::Matrix => format!(
            ";{name}={}",
            pieces(value, false, escape).join(&if explodes {
                format!(";{name}=")
            } else {
                ",".into()
            })
        ),
        style => pieces(value, explodes, escape).join(&separator(style, escape)),
    }
}

/// For a query, a cookie or a form. The names are not escaped yet.
pub fn pairs(parameter: &Parameter, value: &Value, escape: Escape) -> Vec<(String, String)> {
    let name = &parameter.name;
    match (parameter.style, value) {
        (Style::Json, _) => vec![(name.clone(), escape(&value.to_string()))],
        (Style::DeepObject, _) => nested(name, value, escape),
        (_, Value::Array(items)) if parameter.explode || items.is_empty() => {
            items.iter().map(|item| (name.clone(), escape(&plain(item)))).collect()
        }
        (_, Value::Object(fields)) if parameter.explode => {
            let given = fields.iter().filter(|(_, field)| !field.is_null());
            given
                .flat_map(|(key, field)| {
                    pieces(field, false, escape).into_iter().map(|piece| (key.clone(), piece))
                })
                .collect()
        }
        (style, _) => {
            vec![(name.clone(), pieces(value, false, escape).join(&separator(style, escape)))]
        }
    }
}

/// OpenAPI defines one level. Deeper ones are written as Rails, PHP and `qs` read them.
fn nested(name: &str, value: &Value, escape: Escape) -> Vec<(String, String)> {
    let below =
        |key: &dyn std::fmt::Display, value| nested(&format!("{name}[{key}]"), value, escape);
    match value {
        Value::Object(fields) => fields.iter().flat_map(|(key, field)| below(key, field)).collect(),
        Value::Array(items) => (0..).zip(items).flat_map(|(at, item)| below(&at, item)).collect(),
        scalar => vec![(name.into(), escape(&plain(scalar)))],
    }
}

fn pieces(value: &Value, as_pairs: bool, escape: Escape) -> Vec<String> {
    let between = if as_pairs { '=' } else { ',' };
    match value {
        Value::Array(items) => items.iter().map(|item| escape(&plain(item))).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| format!("{}{between}{}", escape(key), escape(&plain(field))))
            .collect(),
        scalar => vec![escape(&plain(scalar))],
    }
}

fn separator(style: Style, escape: Escape) -> String {
    match style {
        Style::SpaceDelimited => escape(" "),
        Style::PipeDelimited => escape("|"),
        Style::TabDelimited => escape("\t"),
        _ => ",".into(),
    }
}
