//! `anyOf` and `oneOf`. When no branch fits, the faults shown are those of the one that was meant.

use std::cmp::Reverse;

use serde_json::{Map, Value};

use crate::number::equal;
use crate::schema::{alternatives, constants, entries, list, parts, reach, required};
use crate::types::Types;
use crate::walk::{Flow, Stop, Walk};
use crate::{Step, words};

/// What a value that fits no branch was aiming at.
pub enum Aim<'s> {
    Branch(&'s Value),
    /// This key tells the branches apart, by these schemas, and it is missing or fits none.
    Tag(&'s str, Vec<&'s Value>),
    /// Each of these branches requires a key of its own, and the value has none of them.
    Keyed(Vec<&'s Value>),
    Nothing,
}

impl<'s> Walk<'s> {
    pub fn choice(&mut self, schema: &'s Value, keyword: &str, value: &Value) -> Flow {
        let branches = list(schema, keyword);
        let enough = if keyword == "oneOf" { 2 } else { 1 };
        match branches.iter().filter(|branch| self.passes(branch, value)).take(enough).count() {
            0 if branches.is_empty() => Ok(()),
            0 if self.trial => Err(Stop),
            0 => self.no_branch(schema, branches, value),
            1 => Ok(()),
            _ => self.fault(|| {
                let present = |key: &&str| value.get(key).is_some();
                let keys: Vec<_> =
                    branches.iter().filter_map(sole_key).filter(present).map(words::key).collect();
                let remedy = match words::distinct(keys).as_slice() {
                    keys @ [_, _, ..] => format!("keep only one of {}", words::series(keys)),
                    _ => "change it so that it fits only one".into(),
                };
                ("fits more than one of its allowed forms".into(), remedy)
            }),
        }
    }

    fn no_branch(&mut self, schema: &'s Value, branches: &'s [Value], value: &Value) -> Flow {
        self.spend(branches.len())?;
        match aim(self.root, branches, value) {
            Aim::Branch(branch) => self.validate(branch, value),
            Aim::Tag(key, tags) => match value.get(key) {
                Some(tag) => {
                    self.at(Step::Key(key.into()), |walk| walk.mismatch(&Value::Null, &tags, tag))
                }
                None => self.missing_key(key, tags, None),
            },
            Aim::Keyed(forms) => match value.as_object().and_then(|map| map.keys().next()) {
                Some(key) if forms.iter().all(|form| words::is_variant(form)) => {
                    self.unknown_key(key, &forms)
                }
                _ => self.fault(|| {
                    let keys = words::distinct(
                        forms.iter().filter_map(|form| sole_key(form)).map(words::key).collect(),
                    );
                    (
                        format!("must have one of the keys {}", words::series(&keys)),
                        "add one of them".into(),
                    )
                }),
            },
            Aim::Nothing => self.mismatch(schema, &Vec::from_iter(branches), value),
        }
    }
}

pub fn aim<'s>(root: &'s Value, branches: &'s [Value], value: &Value) -> Aim<'s> {
    let mut fitting: Vec<_> =
        branches.iter().filter(|branch| Types::unlisted(root, branch).includes(value)).collect();
    let (Some(map), [first, _, ..]) = (value.as_object(), fitting.as_slice()) else {
        return fitting.first().map_or(Aim::Nothing, |branch| Aim::Branch(branch));
    };
    for (key, _) in tags(root, first) {
        let tag_of =
            |branch| tags(root, branch).find(|&(other, _)| other == key).map(|(_, tag)| tag);
        let Some(all) = fitting.iter().map(|branch| tag_of(branch)).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        let is_named = |tag| map.get(key).is_some_and(|given| names(root, tag, given));
        let named: Vec<_> = fitting
            .iter()
            .zip(&all)
            .filter(|(_, tag)| is_named(tag))
            .map(|(&branch, _)| branch)
            .collect();
        if !named.is_empty() {
            fitting = named;
        } else if map.contains_key(key) || fitting.iter().all(|branch| requires(root, branch, key))
        {
            return Aim::Tag(key, all);
        }
    }
    let lacks_own_key =
        |branch: &&Value| sole_key(branch).is_some_and(|key| !map.contains_key(key));
    let differ = fitting.windows(2).any(|pair| sole_key(pair[0]) != sole_key(pair[1]));
    if differ && fitting.iter().all(lacks_own_key) {
        return Aim::Keyed(fitting);
    }
    fitting
        .into_iter()
        .min_by_key(|branch| distance(root, branch, map))
        .map_or(Aim::Nothing, Aim::Branch)
}

/// The properties that a branch confines to listed values.
pub fn tags<'s>(root: &'s Value, branch: &'s Value) -> impl Iterator<Item = (&'s str, &'s Value)> {
    let properties = whole(root, branch).into_iter().flat_map(|part| entries(part, "properties"));
    properties.filter(|(_, property)| Types::unlisted(root, property) == Types::NONE)
}

/// Whether `given` is among the values that a tag lists.
pub fn names(root: &Value, tag: &Value, given: &Value) -> bool {
    constants(root, tag).into_iter().any(|constant| equal(constant, given))
}

fn whole<'s>(root: &'s Value, branch: &'s Value) -> Vec<&'s Value> {
    reach(vec![branch], |schema| parts(root, schema))
}

fn requires(root: &Value, branch: &Value, key: &str) -> bool {
    whole(root, branch).into_iter().flat_map(required).any(|other| other == key)
}

fn sole_key(branch: &Value) -> Option<&str> {
    match list(branch, "required") {
        [key] => key.as_str(),
        _ => None,
    }
}

/// Least for the branch that knows the most of the keys given, and then misses the fewest.
fn distance(root: &Value, branch: &Value, map: &Map<String, Value>) -> (Reverse<usize>, usize) {
    let schemas = reach(vec![branch], |schema| alternatives(root, schema));
    let known = map
        .keys()
        .filter(|key| schemas.iter().any(|schema| schema["properties"].get(key).is_some()));
    let missing =
        whole(root, branch).into_iter().flat_map(required).filter(|&key| !map.contains_key(key));
    (Reverse(known.count()), missing.count())
}
