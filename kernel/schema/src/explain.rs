//! Turns a fault into a cause and a remedy. Every quoted value passes through here.

use serde_json::{Number, Value};

use crate::describe::Described;
use crate::schema::{alternatives, constants, entries, list, reach, required};
use crate::types::Types;
use crate::walk::{Flow, Walk};
use crate::{Kind, Step, nearest, words};

impl<'s> Walk<'s> {
    /// A fault that quotes nothing. `word` gives what follows the value's name, and the remedy.
    pub fn fault(&mut self, word: impl FnOnce() -> (String, String)) -> Flow {
        self.report(Kind::Invalid, |walk| {
            let (predicate, remedy) = word();
            (format!("{} {predicate}", words::name(&walk.path)), remedy)
        })
    }

    /// The value is of no type, and none of the constants, that `forms` allow. `schema` holds them.
    pub fn mismatch(&mut self, schema: &'s Value, forms: &[&'s Value], value: &Value) -> Flow {
        self.report(Kind::Invalid, |walk| {
            let wanted = words::wanted(walk.root, forms);
            let cause = format!(
                "{} must be {wanted}, but is {}",
                words::name(&walk.path),
                walk.show(value)
            );
            let spellings =
                forms.iter().flat_map(|form| constants(walk.root, form)).filter_map(Value::as_str);
            let slip = value
                .as_str()
                .filter(|_| !walk.is_secret())
                .and_then(|text| nearest(text, spellings));
            let remedy = match slip {
                Some(meant) => format!("did you mean {}?", words::quote(&meant.into())),
                None => format!("write {}", walk.suggestion(schema, forms)),
            };
            (cause, remedy)
        })
    }

    /// The value is of the right type, but does not do what `rule` says. `hint` might.
    pub fn unmet(
        &mut self,
        schema: &'s Value,
        value: &Value,
        hint: Option<&Number>,
        rule: impl FnOnce() -> String,
    ) -> Flow {
        self.report(Kind::Invalid, |walk| {
            let (name, rule) = (words::name(&walk.path), rule());
            let cause = if walk.is_secret() {
                format!("{name} must {rule}")
            } else {
                format!("{name} must {rule}, but is {}", words::quote(value))
            };
            let noun = words::noun(if value.is_string() {
                Types::STRING
            } else {
                Types::stated(schema).numeric()
            });
            let remedy = match (walk.example(schema, &[schema], hint), rule.strip_prefix("be ")) {
                (Some(example), _) => format!("write {noun}, such as {example}"),
                (None, Some(quality)) => format!("write {noun} that is {quality}"),
                (None, None) => format!("write {noun} that does"),
            };
            (cause, remedy)
        })
    }

    /// The value meets the schema under `not`.
    pub fn banned(&mut self, banned: &Value, value: &Value) -> Flow {
        self.report(Kind::Invalid, |walk| {
            let name = words::name(&walk.path);
            let keys: Vec<_> =
                required(banned).filter(|_| value.is_object()).map(words::key).collect();
            match keys.as_slice() {
                [] if value.is_object() || value.is_array() || walk.is_secret() => (
                    format!("{name} has a form that is ruled out"),
                    "write a different value".into(),
                ),
                [] => (
                    format!("{name} must not be {}", words::quote(value)),
                    "write a different value".into(),
                ),
                [key] => (format!("{name} must not have {key}"), format!("remove {key}")),
                keys => (
                    format!("{name} must not have all of {}", words::series(keys)),
                    "remove one of them".into(),
                ),
            }
        })
    }

    /// Checks a number of characters, items or keys against a pair of bounds.
    pub fn count(
        &mut self,
        schema: &Value,
        bounds: [&str; 2],
        unit: &str,
        count: impl FnOnce() -> usize,
    ) -> Flow {
        let [least, most] =
            bounds.map(|keyword| schema[keyword].as_f64().filter(|&n| n >= 0.0).map(|n| n as u64));
        if least.is_none() && most.is_none() {
            return Ok(());
        }
        let count = count() as u64;
        let (relation, bound, verb) = match (least, most) {
            (Some(least), _) if count < least => ("at least", least, "add"),
            (_, Some(most)) if count > most => ("at most", most, "remove"),
            _ => return Ok(()),
        };
        let relation = if least == most { "exactly" } else { relation };
        self.report(Kind::Invalid, |walk| {
            let rule = format!(
                "{} must have {relation} {}",
                words::name(&walk.path),
                words::counted(bound, unit)
            );
            // Even the length of a secret says something of it.
            if unit == "character" && walk.is_secret() {
                return (rule, "check that it was copied exactly".into());
            }
            (
                format!("{rule}, but has {count}"),
                format!("{verb} {}", words::counted(bound.abs_diff(count), unit)),
            )
        })
    }

    /// None of `schemas` knows `key`.
    pub fn unknown_key(&mut self, key: &str, schemas: &[&'s Value]) -> Flow {
        self.at(Step::Key(key.into()), |walk| {
            walk.report(Kind::UnknownKey, |walk| {
                let all = |keyword| schemas.iter().flat_map(move |schema| entries(schema, keyword));
                let known = all("properties")
                    .filter(|&(_, property)| property != false)
                    .map(|(key, _)| key);
                let patterns = all("patternProperties").map(|(pattern, _)| pattern);
                (
                    format!("unknown key {}", words::name(&walk.path)),
                    words::other_keys(key, known.collect(), patterns),
                )
            })
        })
    }

    /// `key`, which takes one of `forms`, is required outright or because of another key.
    pub fn missing_key(
        &mut self,
        key: &str,
        forms: Vec<&'s Value>,
        needed_by: Option<&str>,
    ) -> Flow {
        self.at(Step::Key(key.into()), |walk| {
            walk.report(Kind::MissingKey, |walk| {
                let reason = needed_by
                    .map_or(String::new(), |other| format!(", and {} needs it", words::key(other)));
                let cause = format!("{} is missing{reason}", words::name(&walk.path));
                if forms.iter().all(|form| Types::unlisted(walk.root, form) == Types::ALL) {
                    return (cause, format!("add {}", words::key(key)));
                }
                (
                    cause,
                    format!("set {} to {}", words::key(key), walk.suggestion(&Value::Null, &forms)),
                )
            })
        })
    }

    fn is_secret(&mut self) -> bool {
        Described::locate(self.root, &self.path, &mut self.patterns).1
    }

    fn show(&mut self, value: &Value) -> String {
        match value {
            Value::Array(_) | Value::Object(_) => words::noun(Types::of(value)),
            Value::Bool(_) if self.is_secret() => "a boolean".into(),
            _ if self.is_secret() => words::noun(Types::of(value)),
            _ => words::quote(value),
        }
    }

    /// What to write, with an example where that says more.
    fn suggestion(&mut self, schema: &'s Value, forms: &[&'s Value]) -> String {
        let wanted = words::wanted(self.root, forms);
        let is_spelt_out = forms
            .iter()
            .all(|form| Types::BOOLEAN.or(Types::NULL).covers(Types::unlisted(self.root, form)));
        match self.example(schema, forms, None) {
            Some(example) if !is_spelt_out => format!("{wanted}, such as {example}"),
            _ => wanted,
        }
    }

    /// A value, taken from the schema, that one of `forms` accepts.
    fn example(
        &mut self,
        schema: &'s Value,
        forms: &[&'s Value],
        hint: Option<&Number>,
    ) -> Option<String> {
        let (place, is_secret) = Described::locate(self.root, &self.path, &mut self.patterns);
        if is_secret {
            return None;
        }
        let own = reach([&[schema], forms].concat(), |schema| alternatives(self.root, schema));
        // The default may sit further out, beside the `$ref` that led here.
        let given = own.iter().copied().chain(place.expanded());
        let given = given
            .flat_map(|schema| schema.get("default").into_iter().chain(list(schema, "examples")));
        let hint = hint.cloned().map(Value::Number);
        let mut candidates =
            given.chain(&hint).chain(own.iter().filter_map(|schema| schema.get("minimum")));
        let fits = |example: &&Value| {
            words::is_portable(example)
                && forms.iter().any(|form| self.afresh(|walk| walk.passes(form, example)))
        };
        candidates.find(fits).map(Value::to_string)
    }
}
