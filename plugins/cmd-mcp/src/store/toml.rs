//! Changes one server in a `config.toml`, and nothing else there.

use std::path::Path;

use harness_sdk::prelude::*;
use harness_toml_file::parse;
use serde_json::Map;
use toml_edit::{DocumentMut, InlineTable, Item, Key, TableLike, Value as Toml};

const SECTION: [&str; 4] = ["plugins", "mcp", "config", "servers"];
/// No TOML file can hold this.
const DOOMED: &str = "\0";

pub fn set(text: &str, path: &Path, name: &str, server: &Map<String, Value>) -> Result<String> {
    // As text, since the library would put a new table above the comments that end the file.
    let gap = ["\n\n", "\n", ""][text.chars().rev().take(2).take_while(|it| *it == '\n').count()];
    let gap = if text.is_empty() { "" } else { gap };
    let longer = format!("{text}{gap}[{}.{}]\n", SECTION.join("."), Key::new(name));
    // That fails if the server is there, or if what would hold it is an inline table.
    let mut document = longer.parse().or_else(|_| parse(text, path))?;
    let entry = servers(&mut document, path)?.entry(name).or_insert(InlineTable::new().into());
    let table = entry.as_table_like_mut().ok_or_else(|| no_table(name, path))?;
    table.clear();
    for (key, value) in server {
        table.insert(key, toml(value).into());
    }
    Ok(document.to_string())
}

pub fn remove(text: &str, path: &Path, name: &str) -> Result<String> {
    let mut document = parse(text, path)?;
    let servers = servers(&mut document, path)?;
    // The comments above a header would go with its table, and may be about anything.
    match servers.get_mut(name) {
        Some(Item::Table(table)) if !table.is_implicit() && !table.is_dotted() => {
            table.clear();
            table.decor_mut().set_suffix(DOOMED);
        }
        _ => drop(servers.remove(name)),
    }
    let text = document.to_string();
    let Some((before, after)) = text.split_once(DOOMED) else { return Ok(text) };
    let before = &before[..before.rfind('\n').map_or(0, |at| at + 1)];
    let before = before.strip_suffix('\n').filter(|it| it.ends_with('\n')).unwrap_or(before);
    let after = after.strip_prefix('\n').unwrap_or(after);
    Ok(before.to_owned() + if before.is_empty() { after.trim_start_matches('\n') } else { after })
}

fn servers<'a>(document: &'a mut DocumentMut, path: &Path) -> Result<&'a mut dyn TableLike> {
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for key in SECTION {
        let inner = table.entry(key).or_insert(InlineTable::new().into()).as_table_like_mut();
        table = inner.ok_or_else(|| no_table(key, path))?;
    }
    Ok(table)
}

fn no_table(key: &str, path: &Path) -> Error {
    Error::config(format!("`{key}` is not a table")).at(path.display()).remedy("correct the file")
}

fn toml(value: &Value) -> Toml {
    match value {
        Value::Bool(on) => (*on).into(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Toml::from)
        }
        Value::Array(items) => items.iter().map(toml).collect(),
        Value::Object(all) => all.iter().map(|(key, it)| (key.as_str(), toml(it))).collect(),
        Value::String(_) | Value::Null => value.as_str().unwrap_or_default().into(),
    }
}
