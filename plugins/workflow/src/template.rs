//! `{{ … }}`, in Jinja's language. A value is put in once, and is never read as a template itself.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use harness_sdk::prelude::*;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, ErrorKind, UndefinedBehavior};

use crate::fault::{Fault, Place};
use crate::yaml::{Node, Shape};

/// About how many operations one template may take.
const FUEL: u64 = 1_000_000;
const GLOBALS: [&str; 5] = ["dict", "loop", "namespace", "range", "debug"];

static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_debug(false);
    jinja.set_fuel(Some(FUEL));
    // `${#name}` is common in what people paste, and YAML has comments of its own.
    let mut syntax = SyntaxConfig::builder();
    syntax.keep_trailing_newline(true).trim_blocks(true).comment_delimiters("{##", "##}");
    jinja.set_syntax(syntax.build().unwrap_or_default());
    jinja.set_formatter(|out, _, value| match value.kind() {
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        _ => Ok(out.write_str(&shown(&serde_json::to_value(value).unwrap_or_default()))?),
    });
    jinja.add_filter("fromjson", |text: &str| {
        let value: Result<Value, _> = serde_json::from_str(text);
        let fault = |error| {
            minijinja::Error::new(ErrorKind::InvalidOperation, format!("this is not JSON: {error}"))
        };
        value.map(|value| minijinja::Value::from(Serde(value))).map_err(fault)
    });
    jinja
});

/// A value of the file, whose texts may have tags.
#[derive(Clone)]
pub enum Template {
    Fixed(Value),
    /// One tag alone keeps its value's type.
    Expression(Place, String),
    Text(Place, String),
    List(Vec<Template>),
    Map(Vec<(String, Template)>),
}

/// A dotted name that a template reads, such as `steps.find.output`.
pub struct Reference {
    pub place: Place,
    pub path: String,
}

/// A value as it goes into a text.
pub fn shown(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// What a step or an input is called in a tag, where `-` would subtract.
pub fn identifier(name: &str) -> String {
    name.replace('-', "_")
}

impl Template {
    /// Adds what it reads to `references`.
    pub fn new(node: &Node, references: &mut Vec<Reference>) -> Result<Self, Fault> {
        Ok(match &node.shape {
            Shape::Plain(text) | Shape::Text(text)
                if text.contains("{{") || text.contains("{%") =>
            {
                match sole_tag(text) {
                    Some(expression) => Self::compile(node.place, expression, true, references)?,
                    None => Self::compile(node.place, text, false, references)?,
                }
            }
            Shape::List(items) => Self::List(
                items.iter().map(|item| Self::new(item, references)).collect::<Result<_, _>>()?,
            ),
            Shape::Map(entries) => {
                let entries = entries
                    .iter()
                    .map(|(key, node)| Ok((key.name.clone(), Self::new(node, references)?)));
                Self::Map(entries.collect::<Result<_, _>>()?)
            }
            _ => Self::Fixed(node.json()),
        })
    }

    /// For a value that is an expression even without its braces.
    pub fn expression(node: &Node, references: &mut Vec<Reference>) -> Result<Self, Fault> {
        match node.text().map(|text| text.trim().trim_start_matches('$')) {
            Some(text)
                if !text.contains("{{") && !text.contains("{%") || sole_tag(text).is_some() =>
            {
                Self::compile(node.place, sole_tag(text).unwrap_or(text), true, references)
            }
            _ => Self::new(node, references),
        }
    }

    fn compile(
        place: Place,
        text: &str,
        is_expression: bool,
        references: &mut Vec<Reference>,
    ) -> Result<Self, Fault> {
        let (source, filters) = prepare(text, is_expression);
        let paths = match is_expression {
            true => JINJA.compile_expression(&source).map(|it| it.undeclared_variables(true)),
            false => JINJA.template_from_str(&source).map(|it| it.undeclared_variables(true)),
        };
        let remedy = "write Jinja, with `and`, `or` and `not`; `{% raw %}…{% endraw %}` keeps braces as they are";
        let paths = paths.map_err(|error| {
            place.fault(format!("this can't be read: {}", cause(&error)), remedy)
        })?;
        if let Some(filter) = filters.iter().find(|filter| !is_filter(filter)) {
            let remedy =
                "use one of Jinja's, such as length, lines, join, default or tojson, or fromjson";
            return Err(place.fault(format!("there is no filter `{filter}`"), remedy));
        }
        let paths = BTreeSet::from_iter(paths).into_iter();
        let paths =
            paths.filter(|path| !GLOBALS.contains(&path.split('.').next().unwrap_or_default()));
        references.extend(paths.map(|path| Reference { place, path }));
        Ok(if is_expression { Self::Expression(place, source) } else { Self::Text(place, source) })
    }

    /// `file` is for an error's place.
    pub fn fill(&self, values: &minijinja::Value, file: &str) -> Result<Value> {
        let failed = |place: &Place, source: &str, error: minijinja::Error| {
            let part = error.range().and_then(|range| source.get(range)).unwrap_or(source).trim();
            let failure = match error.kind() {
                ErrorKind::UndefinedError => Error::failed(format!("`{part:.80}` has no value"))
                    .remedy("check the name, or add `| default(…)`"),
                _ => Error::failed(format!("`{part:.80}` failed: {}", cause(&error))),
            };
            failure.at(place.within(file))
        };
        match self {
            Self::Fixed(value) => Ok(value.clone()),
            Self::Expression(place, source) => {
                let value = JINJA.compile_expression(source).and_then(|it| it.eval(values.clone()));
                let value = value.and_then(|it| {
                    if it.is_undefined() { Err(ErrorKind::UndefinedError.into()) } else { Ok(it) }
                });
                Ok(serde_json::to_value(value.map_err(|error| failed(place, source, error))?)?)
            }
            Self::Text(place, source) => JINJA
                .render_str(source, values.clone())
                .map(Value::from)
                .map_err(|error| failed(place, source, error)),
            Self::List(items) => items.iter().map(|item| item.fill(values, file)).collect(),
            Self::Map(entries) => {
                entries.iter().map(|(key, it)| Ok((key.clone(), it.fill(values, file)?))).collect()
            }
        }
    }
}

fn cause(error: &minijinja::Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), Into::into)
}

fn is_filter(name: &str) -> bool {
    let tried = JINJA.compile_expression_owned(format!("'' | {name}")).and_then(|it| it.eval(()));
    !tried.is_err_and(|error| error.kind() == ErrorKind::UnknownFilter)
}

fn sole_tag(text: &str) -> Option<&str> {
    let inner = text.trim().strip_prefix("{{")?.strip_suffix("}}")?;
    (!inner.contains("}}")
        && !inner.contains("{{")
        && !inner.starts_with('-')
        && !inner.ends_with('-'))
    .then_some(inner)
}

/// Within tags and outside their strings, turns `steps.a-b` into `steps.a_b`, and lists the filters.
fn prepare(text: &str, is_expression: bool) -> (String, Vec<String>) {
    let (mut source, mut filters) = (String::with_capacity(text.len()), Vec::new());
    let (mut rest, mut is_in_tag) = (text, is_expression);
    let is_word = |it: char| it.is_alphanumeric() || it == '_';
    while let Some(first) = rest.chars().next() {
        let length_of = |is_part: &dyn Fn(char) -> bool, text: &str| {
            text.find(|it| !is_part(it)).unwrap_or(text.len())
        };
        let mut length = first.len_utf8();
        if !is_in_tag {
            is_in_tag = rest.starts_with("{{") || rest.starts_with("{%");
            if rest
                .strip_prefix("{%")
                .is_some_and(|tag| tag.trim_start_matches([' ', '-']).starts_with("raw"))
            {
                length = rest.find("endraw").unwrap_or(rest.len());
            }
        } else if let '"' | '\'' = first {
            length = rest[1..].find(first).map_or(rest.len(), |end| end + 2);
        } else if first == '|' {
            let name = rest[1..].trim_start();
            filters.extend(
                Some(name[..length_of(&is_word, name)].to_owned()).filter(|it| !it.is_empty()),
            );
        } else if let Some(start) =
            ["steps.", "inputs."].iter().find(|start| rest.starts_with(**start))
        {
            let name = &rest[start.len()..];
            let name =
                name[..length_of(&|it| is_word(it) || it == '-', name)].trim_end_matches('-');
            source.extend([start, identifier(name).as_str()]);
            rest = &rest[start.len() + name.len()..];
            continue;
        } else {
            is_in_tag = is_expression || !rest.starts_with("}}") && !rest.starts_with("%}");
        }
        source += &rest[..length];
        rest = &rest[length..];
    }
    (source, filters)
}
