//! Config in the JSON of other programs. Bundles say which of its keys set what.

use std::collections::BTreeMap;
use std::path::Path;

use harness_sdk::{Error, Result};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Setting;
use super::node::{Node, Origin, Shape};

/// The parser allows more, but each level costs a look into the schema.
const MAX_DEPTH: usize = 32;
const MAX_NAMED: usize = 6;

/// `[json]`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct JsonForm {
    /// The `ROW.KEY` that each key sets. A dot in a key leads into an object.
    pub keys: BTreeMap<String, String>,
    /// Files at the top of a workspace that are read once they are trusted, each with the only
    /// `ROW.KEY`s that it may set.
    pub workspace: BTreeMap<String, Vec<String>>,
}

/// What one file sets.
#[derive(Default)]
pub(super) struct Reading {
    pub settings: Vec<Setting>,
    skipped: Vec<String>,
}

/// By its name or else, as for a pipe, by a start that TOML can't have.
pub(super) fn is_json(path: &Path, text: &str) -> bool {
    let is_named =
        |it: &std::ffi::OsStr| ["json", "jsonc"].iter().any(|name| it.eq_ignore_ascii_case(name));
    path.extension().is_some_and(is_named) || text.trim_start().starts_with(['{', '/'])
}

/// Takes comments and trailing commas, and leaves nulls out. An error never quotes the text.
pub(super) fn parse(text: &str, path: &Path) -> Result<Node> {
    let places = Places::new(text, path);
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options);
    let parsed = parsed.map_err(|error| {
        Error::config(format!(
            "this is not valid JSON: {}",
            error.kind().to_string().to_lowercase()
        ))
        .at(places.at(error.range().start))
        .remedy(r"correct it there; text needs straight quotes, and a backslash is \\")
    })?;
    match parsed.value {
        None => Ok(Node::new(Shape::Table(Vec::new()), &places.at(0))),
        Some(value @ ast::Value::Object(_)) => places.convert(value.start(), value, MAX_DEPTH),
        Some(other) => Err(Error::config("a JSON config must be an object")
            .at(places.at(other.start()))
            .remedy("put its keys between { and }")),
    }
}

impl JsonForm {
    /// With `only`, keys that set anything else are skipped too.
    pub(super) fn read(
        &self,
        root: &Node,
        only: Option<&[String]>,
        environment: &[(String, String)],
    ) -> Result<Reading> {
        let mut reading = Reading::default();
        let mut pending: Vec<_> =
            root.entries().iter().rev().map(|(k, it)| (k.clone(), it)).collect();
        while let Some((key, node)) = pending.pop() {
            let prefix = format!("{key}.");
            let is_allowed = |target: &&String| only.is_none_or(|only| only.contains(target));
            let is_table = matches!(node.shape, Shape::Table(_));
            if is_table && self.keys.keys().any(|known| known.starts_with(&prefix)) {
                let inner = node.entries().iter().rev();
                pending.extend(inner.map(|(key, node)| (format!("{prefix}{key}"), node)));
            } else if let Some(target) = self.keys.get(&key).filter(is_allowed) {
                reading.settings.push(Setting::at(target, expanded(&key, node, environment)?)?);
            } else if key != "$schema" {
                reading.skipped.push(key);
            }
        }
        Ok(reading)
    }
}

impl Reading {
    /// One line on the keys that set nothing, if there are any.
    pub fn warning(&self, path: &Path) -> Option<String> {
        let named = self.skipped.iter().take(MAX_NAMED).map(|key| format!("`{key:.40}`"));
        let more = self.skipped.len().checked_sub(MAX_NAMED).filter(|more| *more > 0);
        let names: Vec<_> = named.chain(more.map(|more| format!("and {more} more"))).collect();
        (!names.is_empty())
            .then(|| format!("skipping keys in {}: {}", path.display(), names.join(", ")))
    }
}

/// Only text is expanded here. What a table holds is left to its plugin, so none is expanded twice.
fn expanded(key: &str, node: &Node, environment: &[(String, String)]) -> Result<Node> {
    let Some(text) = node.text() else { return Ok(node.clone()) };
    let value_of = |name: &str| Some(environment.iter().find(|(it, _)| it == name)?.1.clone());
    let text = harness_schema::expand(text, &value_of).map_err(|name| {
        Error::config(format!("`{key}` needs the variable {name}, which is not set"))
            .at(&node.origin)
            .remedy(format!("set it, or write ${{{name}:-default}}; $${{ is a literal ${{"))
    })?;
    Ok(Node::new(Shape::Text(text), &node.origin))
}

/// Finds lines and columns in time that does not grow with a line, which may be the whole file.
struct Places {
    file: Origin,
    /// The offset of each line.
    lines: Vec<usize>,
    /// The offset of each byte that begins no character.
    trailing: Vec<usize>,
}

impl Places {
    fn new(text: &str, path: &Path) -> Self {
        let lines = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let trailing = (0..text.len()).filter(|at| !text.is_char_boundary(*at)).collect();
        Self { file: Origin::file(path), lines, trailing }
    }

    fn at(&self, offset: usize) -> Origin {
        let line = self.lines.partition_point(|start| *start <= offset);
        let characters = |offset| offset - self.trailing.partition_point(|at| *at < offset);
        self.file.in_json(line, characters(offset) - characters(self.lines[line - 1]) + 1)
    }

    fn convert(&self, offset: usize, value: ast::Value<'_>, depth: usize) -> Result<Node> {
        let origin = self.at(offset);
        let Some(depth) = depth.checked_sub(1) else {
            return Err(Error::config(format!("this is nested more than {MAX_DEPTH} deep"))
                .at(origin)
                .remedy("check that this is the file you meant"));
        };
        let shape = match value {
            ast::Value::Object(object) => {
                let given = object.properties.into_iter();
                let entries = given.filter(|it| it.value.as_null_keyword().is_none()).map(|it| {
                    let node = self.convert(it.range.start, it.value, depth)?;
                    Ok((it.name.into_string(), node))
                });
                Shape::Table(entries.collect::<Result<_>>()?)
            }
            ast::Value::Array(array) => {
                let items =
                    array.elements.into_iter().map(|it| self.convert(it.start(), it, depth));
                Shape::Array(items.collect::<Result<_>>()?)
            }
            scalar => Shape::Scalar(Value::from(scalar)),
        };
        Ok(Node::new(shape, &origin))
    }
}
