//! Config values that remember where they were set.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_schema::{Problem, Step, describe};
use harness_sdk::{Error, Result};
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// The schema keyword by which an array adds to the layers below, and does not replace them.
const ACCUMULATE: &str = "x-accumulate";

/// Marks a key that says what its table is about. A layer that sets one starts the table afresh.
const AFRESH: &str = "x-afresh";
/// Marks a key that outlasts that, if it accumulates or its table was not yet about anything.
const OUTLASTS: &str = "x-outlasts";

/// A file and line, an environment variable or a flag.
#[derive(Clone, Debug)]
pub struct Origin {
    name: Arc<str>,
    file: Option<Arc<Path>>,
    line: Option<usize>,
    /// Only JSON has one.
    column: Option<usize>,
}

impl Origin {
    /// Something that is not a file on disk.
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), file: None, line: None, column: None }
    }

    pub(super) fn file(path: &Path) -> Self {
        Self { file: Some(path.into()), ..Self::named(&path.display().to_string()) }
    }

    pub(super) fn in_json(&self, line: usize, column: usize) -> Self {
        Self { line: Some(line), column: Some(column), ..self.clone() }
    }

    pub(super) fn path(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    pub(super) fn is_in(&self, path: &Path) -> bool {
        self.file.as_deref() == Some(path)
    }

    /// A path that was given here: relative to this file's folder, and with `~/` expanded.
    pub(super) fn resolve(&self, path: &str) -> PathBuf {
        match path.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None => self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new("")).join(path),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name)?;
        self.line.iter().chain(&self.column).try_for_each(|number| write!(out, ":{number}"))
    }
}

/// A value and its origin.
#[derive(Clone, Debug)]
pub struct Node {
    /// Where it was set.
    pub origin: Origin,
    pub(super) shape: Shape,
}

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Scalar(Value),
    /// From a flag or the environment. The schema says what type it has.
    Text(String),
    Array(Vec<Node>),
    Table(Vec<(String, Node)>),
}

impl Node {
    pub(super) fn new(shape: Shape, origin: &Origin) -> Self {
        Self { origin: origin.clone(), shape }
    }

    /// Reads a TOML document. An error never quotes the text, which may hold a secret.
    pub(super) fn parse(text: &str, origin: &Origin) -> Result<Self> {
        let breaks: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        let line = |offset| Some(breaks.partition_point(|&at| at < offset) + 1);
        let at = |offset| Origin { line: line(offset), ..origin.clone() };
        let table = DeTable::parse(text).map_err(|error| {
            let place = error.span().map_or_else(|| origin.clone(), |span| at(span.start));
            let written =
                place.line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default();
            let remedy = match error.message() {
                cause if cause.contains("duplicate") || cause.contains("cannot extend") => {
                    "an earlier line has this key or table already; add to it there"
                }
                _ if written.contains('\u{a0}') => {
                    "that line has a no-break space; type a plain one"
                }
                _ => "correct that line; text needs quotes on both sides",
            };
            Error::config(format!("this is not valid TOML: {}", error.message()))
                .at(place)
                .remedy(remedy)
        })?;
        Self::convert(&DeValue::Table(table.into_inner()), origin.clone(), &at)
    }

    fn convert(value: &DeValue<'_>, origin: Origin, at: &dyn Fn(usize) -> Origin) -> Result<Self> {
        let number = |number: Option<Value>| {
            let error = || {
                Error::config("this number is out of range")
                    .at(&origin)
                    .remedy("write a smaller one")
            };
            number.filter(Value::is_number).map(Shape::Scalar).ok_or_else(error)
        };
        let item =
            |item: &Spanned<DeValue<'_>>| Self::convert(item.get_ref(), at(item.span().start), at);
        let shape = match value {
            DeValue::String(text) => Shape::Scalar(text.as_ref().into()),
            DeValue::Boolean(boolean) => Shape::Scalar((*boolean).into()),
            DeValue::Datetime(time) => Shape::Scalar(time.to_string().into()),
            DeValue::Integer(digits) => {
                number(i64::from_str_radix(digits.as_str(), digits.radix()).ok().map(Value::from))?
            }
            DeValue::Float(digits) => number(digits.as_str().parse::<f64>().ok().map(Value::from))?,
            DeValue::Array(items) => Shape::Array(items.iter().map(item).collect::<Result<_>>()?),
            DeValue::Table(table) => {
                let entries = table.iter().map(|(key, value)| {
                    let value = Self::convert(value.get_ref(), at(key.span().start), at)?;
                    Ok((key.get_ref().to_string(), value))
                });
                Shape::Table(entries.collect::<Result<_>>()?)
            }
        };
        Ok(Self { origin, shape })
    }

    /// The entries of a table, and none for anything else.
    pub(super) fn entries(&self) -> &[(String, Self)] {
        if let Shape::Table(entries) = &self.shape { entries } else { &[] }
    }

    pub(super) fn items(&self) -> &[Self] {
        if let Shape::Array(items) = &self.shape { items } else { &[] }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(each, _)| each == key).map(|(_, node)| node)
    }

    pub(super) fn text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Scalar(value) => value.as_str(),
            Shape::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The plain value.
    pub fn to_json(&self) -> Value {
        match &self.shape {
            Shape::Scalar(value) => value.clone(),
            Shape::Text(text) => text.as_str().into(),
            Shape::Array(items) => items.iter().map(Self::to_json).collect(),
            Shape::Table(entries) => {
                entries.iter().map(|(key, node)| (key.clone(), node.to_json())).collect()
            }
        }
    }

    /// The same without the keys from JSON that `schema` does not name. They are another program's,
    /// and no typos.
    pub(crate) fn to_known_json(&self, schema: &Value, path: &[&str]) -> Value {
        let Shape::Table(entries) = &self.shape else { return self.to_json() };
        let known = entries.iter().filter_map(|(key, node)| {
            let path = [path, &[key]].concat();
            let is_known = node.origin.column.is_none() || describe(schema, &path).is_known();
            is_known.then(|| (key.clone(), node.to_known_json(schema, &path)))
        });
        known.collect()
    }

    /// Where the value that `problem` is about was set, or else the nearest thing around it.
    pub fn origin_of(&self, problem: &Problem) -> &Origin {
        let mut node = self;
        for step in &problem.path {
            let inner = match step {
                Step::Key(key) => node.get(key),
                Step::Index(index) => node.items().get(*index),
            };
            let Some(inner) = inner else { break };
            node = inner;
        }
        &node.origin
    }

    /// Lays `upper` over this value, which is at `path` in `schema`.
    pub(super) fn merge(&mut self, upper: &Self, schema: &Value, path: &[&str]) {
        let upper = upper.typed(schema, path);
        if matches!(upper.shape, Shape::Table(_)) && !matches!(self.shape, Shape::Table(_)) {
            *self = Self::new(Shape::Table(Vec::new()), &upper.origin);
        }
        match (&mut self.shape, upper.shape) {
            (Shape::Table(below), Shape::Table(above)) => {
                let is =
                    |mark, key: &str| describe(schema, &[path, &[key]].concat()).is_marked(mark);
                if !below.is_empty() && above.iter().any(|(key, _)| is(AFRESH, key)) {
                    let was_other = below.iter().any(|(key, _)| is(AFRESH, key));
                    // Flags and variables set one key each, in any order, and so are one layer.
                    below.retain(|(key, node)| match node.origin.line {
                        None => !is(AFRESH, key),
                        Some(_) => is(OUTLASTS, key) && (!was_other || is(ACCUMULATE, key)),
                    });
                }
                let places = below.iter().enumerate().map(|(at, (key, _))| (key.clone(), at));
                let mut places = HashMap::<_, _>::from_iter(places);
                for (key, value) in above {
                    let at = *places.entry(key.clone()).or_insert_with(|| {
                        below.push((
                            key.clone(),
                            Self::new(Shape::Scalar(Value::Null), &value.origin),
                        ));
                        below.len() - 1
                    });
                    below[at].1.merge(&value, schema, &[path, &[&key]].concat());
                }
            }
            (Shape::Array(below), Shape::Array(above))
                if describe(schema, path).is_marked(ACCUMULATE) =>
            {
                below.extend(above);
            }
            (_, shape) => *self = Self { origin: upper.origin, shape },
        }
    }

    /// Gives untyped text the type that the schema wants. Text that can't have it stays text, for
    /// the schema check to explain.
    pub(super) fn typed(&self, schema: &Value, path: &[&str]) -> Self {
        let wanted = describe(schema, path);
        match &self.shape {
            Shape::Text(text) => {
                self.read_text(text, |kind| wanted.accepts(kind)).unwrap_or_else(|| {
                    let one = Self::new(Shape::Array(vec![self.clone()]), &self.origin);
                    if wanted.accepts("array") { one.typed(schema, path) } else { self.clone() }
                })
            }
            Shape::Array(items) => {
                let items = items.iter().map(|item| match &item.shape {
                    Shape::Text(text) => item
                        .read_text(text, |kind| wanted.items_accept(kind))
                        .unwrap_or_else(|| item.clone()),
                    _ => item.clone(),
                });
                Self::new(Shape::Array(items.collect()), &self.origin)
            }
            _ => self.clone(),
        }
    }

    fn read_text(&self, text: &str, accepts: impl Fn(&str) -> bool) -> Option<Self> {
        let here = |_| self.origin.clone();
        let parsed = DeValue::parse(text.trim()).ok();
        let parsed = parsed.and_then(|value| Self::convert(value.get_ref(), here(0), &here).ok());
        let fits = |node: &Self| match &node.shape {
            Shape::Scalar(Value::Bool(_)) => accepts("boolean"),
            Shape::Scalar(Value::Number(_)) => accepts("number"),
            Shape::Array(_) => accepts("array"),
            Shape::Table(_) => accepts("object"),
            Shape::Scalar(_) | Shape::Text(_) => false,
        };
        parsed.filter(fits).or_else(|| accepts("string").then(|| self.clone()))
    }
}
