//! `{{ … }}`, in Jinja's language. A value is put in once, and is never read as a template itself.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use harness_sdk::prelude::*;
use harness_yaml::{Node, Shape};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, ErrorKind, UndefinedBehavior};

use crate::fault::{Fault, Place};
use crate::tags::{self, Scan};

/// About how many operations one template may take.
const FUEL: u64 = 1_000_000;
const MAX_DEPTH: usize = 128;
/// The most values in what one tag gives.
const MAX_VALUES: usize = 4_000_000;
const GLOBALS: [&str; 4] = ["dict", "loop", "range", "debug"];

static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_debug(false);
    // With it, a loop can build a value that holds itself, or that is too deep to drop.
    jinja.remove_global("namespace");
    jinja.set_fuel(Some(FUEL));
    // `${#name}` is common in what people paste, and YAML has comments of its own.
    let mut syntax = SyntaxConfig::builder();
    syntax.keep_trailing_newline(true).trim_blocks(true).comment_delimiters("{##", "##}");
    jinja.set_syntax(syntax.build().unwrap_or_default());
    jinja.set_formatter(|out, _, value| Ok(out.write_str(&shown(&to_json(value)?))?));
    jinja.add_filter("tojson", |value: minijinja::Value, indent: Option<minijinja::Value>| {
        to_json(&value)
            .map(|json| if indent.is_some() { format!("{json:#}") } else { json.to_string() })
    });
    jinja.add_filter("fromjson", |text: &str| {
        let value: Result<Value, _> = harness_schema::parse_exactly(text);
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
    /// It is compared with a number or a boolean.
    pub meets_no_text: bool,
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
        match node.text().map(str::trim) {
            Some(text)
                if !text.contains("{{") && !text.contains("{%") || sole_tag(text).is_some() =>
            {
                Self::compile(node.place, sole_tag(text).unwrap_or(text), true, references)
            }
            _ => Self::new(node, references),
        }
    }

    /// Any text would hold, so tags and text can't be mixed.
    pub fn condition(node: &Node, references: &mut Vec<Reference>) -> Result<Self, Fault> {
        match Self::expression(node, references)? {
            whole @ Self::Expression(..) => Ok(whole),
            _ => Err(node.place.fault(
                "`if` must be one expression",
                "write it all without braces, as in `inputs.env == 'prod'`",
            )),
        }
    }

    fn compile(
        place: Place,
        text: &str,
        is_expression: bool,
        references: &mut Vec<Reference>,
    ) -> Result<Self, Fault> {
        let Scan { source, filters, tests, compared } = tags::scan(text, is_expression)
            .map_err(|(cause, remedy, near)| place.fault(cause, remedy).near(near))?;
        let paths = match is_expression {
            true => JINJA.compile_expression(&source).map(|it| it.undeclared_variables(true)),
            false => JINJA.template_from_str(&source).map(|it| it.undeclared_variables(true)),
        };
        let paths = paths.map_err(|error| {
            let remedy = "write Jinja, with `and`, `or` and `not`; `{% raw %}…{% endraw %}` keeps braces as they are";
            let line = error.line().filter(|line| *line > 1).and_then(|line| text.lines().nth(line - 1));
            place.fault(format!("this can't be read: {}", cause(&error)), remedy).near(line.unwrap_or_default())
        })?;
        if let Some(filter) = filters.iter().find(|name| is_unknown(format!("'' | {name}"))) {
            let remedy =
                "use one of Jinja's, such as length, lines, join, default or tojson, or fromjson";
            return Err(place.fault(format!("there is no filter `{filter}`"), remedy).near(filter));
        } else if let Some(test) = tests.iter().find(|name| is_unknown(format!("'' is {name}"))) {
            let remedy = "use one of Jinja's, such as defined, none, string or startingwith";
            return Err(place.fault(format!("there is no test `{test}`"), remedy).near(test));
        }
        let paths = BTreeSet::from_iter(paths).into_iter();
        let paths =
            paths.filter(|path| !GLOBALS.contains(&path.split('.').next().unwrap_or_default()));
        references.extend(paths.map(|path| Reference {
            place,
            meets_no_text: compared.contains(&path),
            path,
        }));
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
                value.and_then(|it| to_json(&it)).map_err(|error| failed(place, source, error))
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

fn is_unknown(trial: String) -> bool {
    let tried = JINJA.compile_expression_owned(trial).and_then(|it| it.eval(()));
    tried.is_err_and(|error| {
        matches!(error.kind(), ErrorKind::UnknownFilter | ErrorKind::UnknownTest)
    })
}

fn to_json(value: &minijinja::Value) -> Result<Value, minijinja::Error> {
    let mut room = MAX_VALUES;
    json_within(value, MAX_DEPTH, &mut room)
}

/// A missing field must not pass for null, however deep it lies.
fn json_within(
    value: &minijinja::Value,
    depth: usize,
    room: &mut usize,
) -> Result<Value, minijinja::Error> {
    let (Some(depth), Some(left)) = (depth.checked_sub(1), room.checked_sub(1)) else {
        let cause =
            format!("its value nests over {MAX_DEPTH} deep, or has over {MAX_VALUES} parts");
        return Err(minijinja::Error::new(ErrorKind::InvalidOperation, cause));
    };
    *room = left;
    Ok(match value.kind() {
        ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.map(|it| json_within(&it, depth, room)).collect::<Result<_, _>>()?
        }
        ValueKind::Map => {
            let entries = value.try_iter()?.map(|key| {
                Ok((key.to_string(), json_within(&value.get_item(&key)?, depth, room)?))
            });
            entries.collect::<Result<_, minijinja::Error>>()?
        }
        _ => serde_json::to_value(value).map_err(|error| {
            minijinja::Error::new(ErrorKind::InvalidOperation, error.to_string())
        })?,
    })
}

fn sole_tag(text: &str) -> Option<&str> {
    let inner = text.strip_prefix("{{")?.strip_suffix("}}")?;
    (!inner.contains("}}")
        && !inner.contains("{{")
        && !inner.starts_with('-')
        && !inner.ends_with('-'))
    .then_some(inner)
}
