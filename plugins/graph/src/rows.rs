//! Reads entities and relations from CSV and JSON Lines.

use harness_sdk::prelude::*;
use harness_seams::graph::{Entity, Relation};
use serde_json::Map;
use serde_json::value::RawValue;

use crate::columns::Columns;

pub enum Row {
    Entity(Entity),
    /// With what it says of its ends.
    Relation(Relation, Box<[Entity; 2]>),
}

pub fn invalid(cause: impl Into<String>) -> Error {
    Error::new(code::INVALID, cause)
}

/// Gives `take` each row with its line. An error means that the file as a whole can't be read.
pub fn read(bytes: &[u8], mut take: impl FnMut(u32, Result<Row>)) -> Result<()> {
    let text = harness_encoding::decode(bytes)
        .ok_or_else(|| invalid("it is not text").remedy("give CSV or JSON Lines"))?;
    if text.trim_start().starts_with('[')
        && let Ok(all) = serde_json::from_str::<Vec<&RawValue>>(&text)
    {
        let (mut line, mut counted) = (1, 0);
        for item in all {
            let start = item.get().as_ptr().addr() - text.as_ptr().addr();
            (line, counted) = (line + text[counted..start].matches('\n').count() as u32, start);
            take(line, json_row(item.get()));
        }
    } else if text.trim().contains('\n') && serde_json::from_str::<&RawValue>(&text).is_ok() {
        return Err(invalid("it is one JSON object")
            .remedy("give each entity or relation a line, as `jq -c '.nodes[], .links[]'` would"));
    } else if text.trim_start().starts_with('{') {
        let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
        lines.for_each(|(number, line)| take(number, json_row(line)));
    } else {
        let merit = |cells: &[String], usual: usize| match Columns::new(cells.into(), None).roles()
        {
            0 => 0,
            roles => roles * 2 + usize::from(cells.len() >= usual),
        };
        let table = harness_table::read(&text, merit)?.ok_or_else(|| {
            invalid("no row near the top names its columns").remedy(
                "begin with `source,relation,target` for relations, or `id,name,type` for entities",
            )
        })?;
        let (width, columns) = (table.header.cells.len(), Columns::new(table.header.cells, None));
        for row in table.rows {
            take(
                row.line,
                match row.cells.len() {
                    count if count > width => {
                        Err(invalid(format!("it has {count} cells, and the header {width}")))
                    }
                    _ => columns.row(row.cells.into_iter().map(Value::from).collect(), Map::new()),
                },
            );
        }
    }
    Ok(())
}

fn json_row(line: &str) -> Result<Row> {
    let mut object: Map<String, Value> = harness_schema::parse_exactly(line).map_err(|error| {
        invalid(format!(
            "it is no JSON object: {}",
            error.to_string().split(" at line").next().unwrap_or_default()
        ))
    })?;
    // Exports say which kind of row it is.
    let is_relation = match object.get("type").and_then(Value::as_str) {
        Some("node" | "entity") => Some(false),
        Some("edge" | "relation" | "relationship") => Some(true),
        _ => None,
    };
    let mut nested =
        object.get_mut("properties").and_then(Value::as_object_mut).map(std::mem::take);
    object.retain(|key, _| {
        !(key == "properties" && nested.is_some() || key == "type" && is_relation.is_some())
    });
    let name_in =
        |object: &Map<String, Value>| Columns::name_among(object.keys().cloned().collect());
    if let Some(nested) =
        nested.as_mut().filter(|_| is_relation != Some(true) && name_in(&object).is_none())
    {
        object.extend(name_in(nested).and_then(|key| nested.shift_remove_entry(&key)));
    }
    let (names, cells) = object.into_iter().unzip();
    Columns::new(names, is_relation).row(cells, nested.unwrap_or_default())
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
            ":START_ID,since,:END_ID,:TYPE\n1,2020,2,KNOWS",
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
    fn the_header_decides_what_a_column_is() {
        let knows = json!({ "from": "a", "type": "knows", "to": "b" });
        let with = |id: &str, name: &str, properties: Value| json!({ "id": id, "name": name, "properties": properties });
        for (text, expected) in [
            ("source,target,name\na,b,knows", knows.clone()),
            ("From:,Jan,To:,Feb\nsource,relation,target\na,knows,b", knows),
            ("id,start,end\nm,May,June", with("m", "m", json!({ "start": "May", "end": "June" }))),
            ("id,label,source\np,Ada,crm", with("p", "Ada", json!({ "source": "crm" }))),
            (
                "id,subject,status\nt,Printer,open",
                with("t", "Printer", json!({ "status": "open" })),
            ),
            ("Title,Staff list\nid,name,title\np,,CTO", with("p", "p", json!({ "title": "CTO" }))),
            ("employee_id,name,dept\n1,Ada,HR", with("1", "Ada", json!({ "dept": "HR" }))),
            ("n:ID(Film),name,year\n1,Up,2009", with("Film:1", "Up", json!({ "year": "2009" }))),
            (
                r#"{"id":1,"properties":{"title":"Dr","name":"Ada"}}"#,
                with("1", "Ada", json!({ "title": "Dr" })),
            ),
        ] {
            assert_eq!(rows(text), json!([expected]), "{text}");
        }
    }

    #[test]
    fn no_value_is_dropped_or_rounded() {
        assert_eq!(
            rows("id,phone,phone\n1,111,222")[0]["properties"],
            json!({ "phone": "111", "phone 2": "222" })
        );
        assert_eq!(
            rows(r#"{"id":123456789012345678901,"name":"Ada","labels":["Person","Admin"]}"#),
            json!([{
                "id": "123456789012345678901", "name": "Ada", "type": "Person",
                "properties": { "labels": ["Person", "Admin"] },
            }])
        );
        assert_eq!(
            rows(r#"{"source":"a","target":["b","c"]}"#),
            json!(["1: its `target` has several values; give each a row"])
        );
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
