//! Reads entities and relations from CSV and JSON Lines, under the names that people give their columns.

use harness_sdk::prelude::*;
use harness_seams::graph::{Entity, Relation};
use serde_json::Map;

/// For each role, the names that may have it, best first, in lower case and with no signs.
const FROM: &str = "startid from source src head subject start sourceid fromid";
const TO: &str = "endid to target dst destination tail object end targetid toid";
const VERB: &str = "relation relationship relationtype relationshiptype predicate rel edge";
const TYPE: &str = "entitytype type kind labels category";
const NAME: &str = "name title fullname entity";
const UNTYPED: &str = "related_to";
const MAX_NAME_BYTES: usize = 400;
const MAX_PROPERTY_BYTES: usize = 16 << 10;

pub enum Row {
    Entity(Entity),
    /// With what it says of its ends.
    Relation(Relation, Box<[Entity; 2]>),
}

/// Gives `take` each row with its line. An error means that the file as a whole can't be read.
pub fn read(bytes: &[u8], mut take: impl FnMut(u32, Result<Row>)) -> Result<()> {
    let text = harness_encoding::decode(bytes)
        .ok_or_else(|| invalid("it is not text").remedy("give CSV or JSON Lines"))?;
    if text.trim_start().starts_with('[')
        && let Ok(all) = serde_json::from_str::<Vec<&serde_json::value::RawValue>>(&text)
    {
        let (mut line, mut counted) = (1, 0);
        for item in all {
            let start = item.get().as_ptr().addr() - text.as_ptr().addr();
            (line, counted) = (line + text[counted..start].matches('\n').count() as u32, start);
            take(line, json_row(item.get()));
        }
    } else if text.trim_start().starts_with('{') {
        let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
        lines.for_each(|(number, line)| take(number, json_row(line)));
    } else {
        let is_header = |cells: &[String], usual: usize| {
            let has = |role: &str| cells.iter().any(|cell| is_among(role, cell));
            has(FROM) && has(TO) || (has("id") || has(NAME)) && cells.len() >= usual.min(2)
        };
        let table = harness_table::read(&text, is_header)?.ok_or_else(|| {
            invalid("no row names its columns").remedy(
                "begin with `source,relation,target` for relations, or `id,name,type` for entities",
            )
        })?;
        let names = &table.header.cells;
        for row in table.rows {
            let (count, cells) = (
                row.cells.len(),
                names.iter().cloned().zip(row.cells.into_iter().map(Value::from)),
            );
            let too_many =
                || invalid(format!("it has {count} cells, and the header {}", names.len()));
            take(
                row.line,
                if count > names.len() { Err(too_many()) } else { Fields::new(cells).row() },
            );
        }
    }
    Ok(())
}

fn invalid(cause: impl Into<String>) -> Error {
    Error::new(code::INVALID, cause)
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

fn is_among(role: &str, name: &str) -> bool {
    let form = form(name);
    role.split(' ').any(|it| it == form)
}

fn json_row(line: &str) -> Result<Row> {
    let mut object: Map<String, Value> = serde_json::from_str(line).map_err(|error| {
        invalid(format!(
            "it is no JSON object: {}",
            error.to_string().split(" at line").next().unwrap_or_default()
        ))
    })?;
    // Exports say which kind of row it is.
    let is_tag = |it: &Value| {
        ["node", "entity", "edge", "relation", "relationship"].iter().any(|tag| it == tag)
    };
    if object.get("type").is_some_and(is_tag) {
        object.shift_remove("type");
    }
    let nested = object.get_mut("properties").and_then(Value::as_object_mut).map(std::mem::take);
    object.retain(|key, _| key != "properties" || nested.is_none());
    let name = nested
        .iter()
        .flatten()
        .find(|(key, _)| is_among(NAME, key))
        .map(|(key, value)| (key.clone(), value.clone()));
    let is_entity = !object.keys().any(|key| is_among(FROM, key) || is_among(NAME, key));
    let taken = name.filter(|_| is_entity);
    let mut row = Fields::new(object.into_iter().chain(taken.clone())).row()?;
    let (Row::Entity(Entity { properties, .. }) | Row::Relation(Relation { properties, .. }, _)) =
        &mut row;
    properties.extend(
        nested
            .into_iter()
            .flatten()
            .filter(|(key, _)| taken.as_ref().is_none_or(|it| it.0 != *key)),
    );
    check_size(properties)?;
    Ok(row)
}

fn check_size(properties: &Map<String, Value>) -> Result<()> {
    match serde_json::to_vec(properties)?.len() > MAX_PROPERTY_BYTES {
        true => Err(invalid(format!("its properties have more than {MAX_PROPERTY_BYTES} bytes"))),
        false => Ok(()),
    }
}

/// Those that are not empty, each with its name's form.
struct Fields(Vec<(String, String, Value)>);

impl Fields {
    fn new(all: impl Iterator<Item = (String, Value)>) -> Self {
        Self(
            all.filter(|(_, value)| !value.is_null() && value != "")
                .map(|(name, value)| (form(&name), name, value))
                .collect(),
        )
    }

    fn place(&self, role: &str) -> Option<usize> {
        role.split(' ').find_map(|name| self.0.iter().position(|field| field.0 == name))
    }

    fn take(&mut self, role: &str) -> Result<Option<String>> {
        let Some(at) = self.place(role) else { return Ok(None) };
        let (_, name, value) = self.0.remove(at);
        let text = match value.get("id").or(value.get(0)).unwrap_or(&value) {
            Value::String(text) => text.trim().to_owned(),
            Value::Number(number) => number.to_string(),
            Value::Array(none) if none.is_empty() => String::new(),
            _ => return Err(invalid(format!("its `{name}` is neither text nor a number"))),
        };
        if text.len() > MAX_NAME_BYTES {
            return Err(invalid(format!("its `{name}` has more than {MAX_NAME_BYTES} bytes")));
        }
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    fn properties(self) -> Result<Map<String, Value>> {
        let properties = self.0.into_iter().map(|(_, name, value)| (name, value)).collect();
        check_size(&properties).map(|()| properties)
    }

    fn row(mut self) -> Result<Row> {
        let has = |role| self.place(role).is_some();
        // A row with a name and no verb is an entity, even if it has a `start` and an `end`.
        if !(has(FROM) || has(TO) || has(VERB)) || has(NAME) && !(has(VERB) && has(FROM) && has(TO))
        {
            let (id, name) = (self.take("id")?, self.take(&format!("{NAME} label"))?);
            let id = id
                .or(name.clone())
                .ok_or_else(|| invalid("it has no `id` or `name`, nor `source` and `target`"))?;
            let kind = self.take(&format!("{TYPE} label"))?.unwrap_or_default();
            return Ok(Row::Entity(
                Entity::new(&id, name.unwrap_or(id.clone()))
                    .kind(kind)
                    .properties(self.properties()?),
            ));
        }
        let mut end = |role: &str, [word, other]: [&str; 2]| {
            let id = self.take(role)?.ok_or_else(|| invalid(format!("it has no `{word}`")))?;
            let name = self.take(&format!("{word}name {other}name"))?.unwrap_or(id.clone());
            Ok::<_, Error>(
                Entity::new(id, name)
                    .kind(self.take(&format!("{word}type {other}type"))?.unwrap_or_default()),
            )
        };
        let ends = [end(FROM, ["source", "from"])?, end(TO, ["target", "to"])?];
        let kind = self.take(&format!("{VERB} type label"))?.unwrap_or(UNTYPED.into());
        Ok(Row::Relation(
            Relation::new(&ends[0].id, kind, &ends[1].id).properties(self.properties()?),
            ends.into(),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(text: &str) -> Value {
        let mut all = Vec::new();
        read(text.as_bytes(), |line, row| {
            all.push(match row {
                Ok(Row::Entity(entity)) => json!(entity),
                Ok(Row::Relation(relation, _)) => json!(relation),
                Err(error) => json!(format!("{line}: {}", error.message)),
            });
        })
        .unwrap();
        all.into()
    }

    #[test]
    fn the_usual_forms_give_the_same_rows() {
        let relation =
            json!([{ "from": "1", "type": "KNOWS", "to": "2", "properties": { "since": "2020" } }]);
        for text in [
            "source,relation,target,since\n1,KNOWS,2,2020",
            "Who knows whom\r\n\r\nFrom; To ;TYPE;since\r\n;;;\r\n1;2;KNOWS;2020\r\n",
            ":START_ID(P),since,:END_ID(P),:TYPE\n1,2020,2,KNOWS",
            r#"{"subject": 1, "predicate": "KNOWS", "object": 2, "since": "2020"}"#,
            r#"[{"type": "relation", "from": "1", "to": "2", "relationType": "KNOWS", "since": "2020"}]"#,
            r#"{"type":"relationship","label":"KNOWS","properties":{"since":"2020"},"start":{"id":"1"},"end":{"id":"2"}}"#,
        ] {
            assert_eq!(rows(text), relation, "{text}");
        }
        let entity = json!([{ "id": "1", "name": "Ada", "type": "Person", "properties": { "start": "May" } }]);
        for text in [
            "ID\tName\tType\tstart\n1\tAda\tPerson\tMay",
            "personId:ID,name:string,start,:LABEL\n1,Ada,May,Person",
            r#"{"type":"node","id":"1","labels":["Person"],"properties":{"name":"Ada","start":"May"}}"#,
        ] {
            assert_eq!(rows(text), entity, "{text}");
        }
    }

    #[test]
    fn a_bad_row_is_named_by_its_line() {
        assert_eq!(
            rows("id,source,target\n7,a,\n\n8,a,b,c"),
            json!(["2: it has no `target`", "4: it has 4 cells, and the header 3"])
        );
        assert_eq!(
            rows("{\"id\": true}\n{oops"),
            json!([
                "1: its `id` is neither text nor a number",
                "2: it is no JSON object: key must be a string"
            ])
        );
    }
}
