//! Which column has which role, judged from the columns' names alone.

use std::collections::HashMap;

use harness_sdk::prelude::*;
use harness_seams::graph::{Entity, Relation};
use serde_json::Map;

use crate::rows::{Row, invalid};

/// For each role, the names that may have it, best first, in lower case and with no signs.
const FROM: &str = "startid source src head subject sourceid fromid from start";
const TO: &str = "endid target dst destination tail object targetid toid to end";
const VERB: &str = "relation relationship relationtype relationshiptype predicate rel edge";
const TYPE: &str = "entitytype type kind labels category";
const NAME: &str = "name fullname title entity label subject";
const UNTYPED: &str = "related_to";
const MAX_NAME_BYTES: usize = 400;
const MAX_PROPERTY_BYTES: usize = 16 << 10;

pub struct Columns {
    names: Vec<String>,
    forms: Vec<String>,
    is_relation: bool,
}

/// Neo4j's import files give the role after a colon, as in `personId:ID(Person)`.
fn form(name: &str) -> String {
    let plain = |name: &str| {
        String::from_iter(
            name.chars().take_while(|it| *it != '(').filter(|it| it.is_alphanumeric()),
        )
        .to_lowercase()
    };
    match name.split_once(':').map(|(name, role)| (name, plain(role))) {
        Some((_, role)) if role == "label" => "labels".into(),
        Some((_, role)) if ["id", "startid", "endid", "type"].contains(&&*role) => role,
        Some((name, _)) => plain(name),
        None => plain(name),
    }
}

impl Columns {
    /// `is_relation` is what the file itself says, if it does.
    pub fn new(names: Vec<String>, is_relation: Option<bool>) -> Self {
        let mut own = Self {
            forms: names.iter().map(|name| form(name)).collect(),
            names,
            is_relation: false,
        };
        let has = |role: &str| own.place(role).is_some();
        // These two pairs are as often dates, in a row that describes something else.
        let are_dates = match own.place(FROM).map(|at| (&*own.forms[at], &own.names[at])) {
            _ if has(VERB) => false,
            Some(("start", name)) => !name.starts_with('_') && (has("id") || has("name")),
            Some(("from", _)) => has("id") && has("name"),
            _ => false,
        };
        own.is_relation = is_relation.unwrap_or(has(FROM) && has(TO) && !are_dates);
        let is_id = |name: &String| {
            ["_id", " id"].iter().any(|it| name.to_lowercase().ends_with(it))
                || name.ends_with("Id")
        };
        if !own.is_relation && own.place("id").is_none() && own.names.first().is_some_and(is_id) {
            own.forms[0] = "id".into();
        }
        own
    }

    /// How many roles they fill, or 0 if no row could be read by them.
    pub fn roles(&self) -> usize {
        let is_enough = self.is_relation || self.place("id").or(self.place(NAME)).is_some();
        let filled =
            ["id", NAME, TYPE, FROM, TO, VERB].iter().filter(|role| self.place(role).is_some());
        if is_enough { filled.count() } else { 0 }
    }

    fn place(&self, role: &str) -> Option<usize> {
        role.split(' ').find_map(|name| self.forms.iter().position(|form| form == name))
    }

    /// `more` are properties that have no role, whatever their names.
    pub fn row(&self, mut cells: Vec<Value>, more: Map<String, Value>) -> Result<Row> {
        cells.resize(self.names.len(), Value::Null);
        let is_filled =
            |role: &str| self.place(role).is_some_and(|at| !cells[at].is_null() && cells[at] != "");
        // One file may have both, each with the other's cells empty.
        let is_relation =
            self.is_relation && (is_filled(FROM) || is_filled(TO) || !is_filled("id"));
        let mut take = |role: &str| self.take(&mut cells, role);
        let mut row = if is_relation {
            let mut end = |role: &str, [word, other]: [&str; 2]| {
                let id = take(role)?.ok_or_else(|| invalid(format!("it has no `{word}`")))?;
                let name = take(&format!("{word}name {other}name"))?.unwrap_or(id.clone());
                Ok::<_, Error>(
                    Entity::new(id, name)
                        .kind(take(&format!("{word}type {other}type"))?.unwrap_or_default()),
                )
            };
            let ends = [end(FROM, ["source", "from"])?, end(TO, ["target", "to"])?];
            let kind = take(&format!("{VERB} type label name"))?.unwrap_or(UNTYPED.into());
            Row::Relation(Relation::new(&ends[0].id, kind, &ends[1].id), ends.into())
        } else {
            let (id, name) = (take("id")?, take(NAME)?);
            let id = id.or(name.clone()).ok_or_else(|| {
                invalid("it has no `id` or `name`, nor both `source` and `target`")
            })?;
            let kind =
                if self.is_relation { take("labels")? } else { take(&format!("{TYPE} label"))? };
            Row::Entity(Entity::new(&id, name.unwrap_or(id.clone())).kind(kind.unwrap_or_default()))
        };
        let (Row::Entity(Entity { properties, .. })
        | Row::Relation(Relation { properties, .. }, _)) = &mut row;
        let left = self.names.iter().cloned().zip(cells).chain(more);
        let mut repeats = HashMap::<String, usize>::new();
        for (name, value) in left.filter(|(_, value)| !value.is_null() && value != "") {
            let mut key = name.clone();
            while properties.contains_key(&key) {
                let count = repeats.entry(name.clone()).or_insert(1);
                *count += 1;
                key = format!("{name} {count}");
            }
            properties.insert(key, value);
        }
        if serde_json::to_vec(properties)?.len() > MAX_PROPERTY_BYTES {
            return Err(invalid(format!(
                "its properties have more than {MAX_PROPERTY_BYTES} bytes"
            )));
        }
        Ok(row)
    }

    fn take(&self, cells: &mut [Value], role: &str) -> Result<Option<String>> {
        let Some(at) = self.place(role) else { return Ok(None) };
        let (name, value) = (&self.names[at], cells[at].take());
        if value.get(1).is_some() {
            if !TYPE.split(' ').any(|form| form == self.forms[at]) || self.is_relation {
                let cause = format!("its `{name}` has several values; give each a row");
                return Err(invalid(cause));
            }
            // The first is an entity's type, and all stay as a property.
            cells[at] = value.clone();
        }
        let text = match value.get("id").or(value.get(0)).unwrap_or(&value) {
            Value::String(text) => Vec::from_iter(text.split_whitespace()).join(" "),
            Value::Number(number) => number.to_string(),
            Value::Null | Value::Array(_) => String::new(),
            _ => return Err(invalid(format!("its `{name}` is neither text nor a number"))),
        };
        if text.len() > MAX_NAME_BYTES {
            return Err(invalid(format!("its `{name}` has more than {MAX_NAME_BYTES} bytes")));
        }
        // In `:ID(Person)`, the id is unique only among persons.
        let group = name
            .split_once("ID(")
            .filter(|it| it.0.contains(':'))
            .and_then(|it| it.1.strip_suffix(')'));
        Ok(Some(text)
            .filter(|text| !text.is_empty())
            .map(|text| group.map_or(text.clone(), |group| format!("{group}:{text}"))))
    }

    /// Of these keys, the one that would be a name.
    pub fn name_among(keys: Vec<String>) -> Option<String> {
        let mut columns = Self::new(keys, Some(false));
        columns.place(NAME).map(|at| columns.names.swap_remove(at))
    }
}
