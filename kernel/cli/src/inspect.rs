//! `plugins inspect`: what one plugin says of itself, and what it registers when it starts.

use std::fmt::Write;

use harness_kernel::compose::{Composition, Layers, Origin, Setting, Shelf};
use harness_kernel::load::Loader;
use harness_kernel::{Assembly, Entry, Supervisor};
use harness_sdk::command::{columns, print, printable};
use harness_sdk::protocol::{Contract, Manifest, kind};
use harness_sdk::{Error, Result};
use serde_json::{Value, json};

use crate::builtin::start;
use crate::keys;

/// The row that is added for a plugin which the profile lacks.
const ADDED_ROW: &str = "inspected";

/// The id of the row that `target` means. `layers` gain what it takes to have that row enabled.
pub fn choose_row(target: &str, shelf: &Shelf, layers: &mut Layers) -> Result<String> {
    let rows = Composition::new(shelf, layers)?.rows;
    let plugin = match Loader::is_path(target) {
        true => std::path::absolute(target)?.display().to_string(),
        false => target.into(),
    };
    let by_id = rows.iter().find(|row| row.id == target);
    if by_id.is_none() && Loader::is_path(target) && std::path::Path::new(target).is_dir() {
        return Err(Error::config(format!(
            "{target} is a folder, and only built code can be inspected"
        ))
        .remedy(format!("run `harness plugins add {target}`, and inspect it by its name")));
    }
    let origin = Origin::named("plugins inspect");
    let (id, key, value) = match by_id.or_else(|| rows.iter().find(|row| row.plugin == plugin)) {
        Some(row) if row.disabled.is_none() => return Ok(row.id.clone()),
        Some(row) => (&*row.id, "enabled", "true"),
        // Under its own name, it gets whatever config was written for it.
        None if target.chars().all(|it| it.is_alphanumeric() || it == '-') => {
            (target, "use", target)
        }
        None => (ADDED_ROW, "use", &*plugin),
    };
    layers.settings.push(Setting::text(&format!("{id}.{key}"), value, &origin)?);
    Ok(id.into())
}

pub async fn run(host: &Supervisor, assembly: &Assembly, id: &str, as_json: bool) -> Result<u8> {
    assembly.fault.iter().for_each(|error| tracing::warn!("{error}"));
    let chosen = assembly.chosen(Some(id));
    let part = assembly.parts.iter().find(|part| part.spec.id == id);
    let part = part.ok_or_else(|| Error::config(format!("there is no row `{id}`")))?;
    let (manifest, source) = (part.manifest()?, part.source()?.to_string());
    let entries = async {
        let started = start(assembly, &chosen?, host.kernel()).await?;
        let error = started.into_iter().find(|(each, _)| each.spec.id == id).and_then(|it| it.1);
        error.map_or(Ok(()), Err)?;
        Ok(host.kernel().entries(id).await.unwrap_or_default())
    };
    let entries: Result<Vec<Entry>> = entries.await;
    let text = match as_json {
        true => format!("{:#}\n", to_json(manifest, &source, &entries)),
        false => printable(&to_text(manifest, &source, &entries)).into(),
    };
    print(&text).map(|()| 0)
}

fn to_json(manifest: &Manifest, source: &str, entries: &Result<Vec<Entry>>) -> Value {
    let mut all = json!({
        "name": "", "version": "", "description": "", "provides": [], "needs": [], "uses": [],
        "exclusive": false, "lazy": false, "declarative": false, "config": null, "source": source,
        "registered": null,
    });
    for (key, value) in json!(manifest).as_object().into_iter().flatten() {
        all[key] = value.clone();
    }
    match entries {
        Ok(entries) => {
            let services = of_kind(entries, &[kind::SERVICE]).map(|entry| &entry.name);
            let hooks = of_kind(entries, &HOOKS).map(
                |entry| json!({"name": entry.name, "mode": entry.kind, "priority": entry.priority}),
            );
            let contributions = of_kind(entries, &[kind::CONTRIBUTION])
                .map(|entry| json!({"list": entry.name, "name": name_of(&entry.item)}));
            all["registered"] = json!({
                "services": Vec::from_iter(services),
                "hooks": Vec::from_iter(hooks),
                "contributions": Vec::from_iter(contributions),
            });
        }
        Err(error) => all["error"] = json!(error),
    }
    all
}

fn to_text(manifest: &Manifest, source: &str, entries: &Result<Vec<Entry>>) -> String {
    let mut text = format!("{} {}", manifest.name, manifest.version).trim_end().to_owned() + "\n";
    if !manifest.description.is_empty() {
        let _ = writeln!(text, "{}", manifest.description);
    }
    let manner = [
        (manifest.lazy, "lazy: it loads when it is first called"),
        (
            manifest.declarative,
            "declarative: once it has started, later runs load it when it is called",
        ),
        (manifest.exclusive, "exclusive: it stops before its replacement starts"),
    ];
    let manner = manner.iter().filter(|(holds, _)| *holds).map(|(_, words)| *words);
    let facts = [
        ("source", source.into()),
        ("provides", contracts(&manifest.provides)),
        ("needs", contracts(&manifest.needs)),
        ("uses", contracts(&manifest.uses)),
        ("runs", Vec::from_iter(manner).join("; ")),
    ];
    let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
    let _ = write!(text, "\n{}", columns(&Vec::from_iter(facts.map(|it| [it.0.into(), it.1]))));
    text += &section("Config", &keys::describe(&manifest.config));
    match entries {
        Ok(entries) => {
            let hooks = of_kind(entries, &HOOKS).map(|entry| {
                [entry.name.clone(), entry.kind.into(), format!("priority {}", entry.priority)]
            });
            let contributions = of_kind(entries, &[kind::CONTRIBUTION])
                .map(|entry| [entry.name.clone(), name_of(&entry.item).unwrap_or("").into()]);
            text += &section("Hooks", &columns(&Vec::from_iter(hooks)));
            text + &section("Contributions", &columns(&Vec::from_iter(contributions)))
        }
        Err(error) => {
            let title = "Its hooks and contributions are unknown, since it did not start";
            text + &section(title, &error.to_string())
        }
    }
}

const HOOKS: [&str; 3] = [kind::WATERFALL, kind::SERIAL, kind::EMIT];

fn of_kind<'a>(entries: &'a [Entry], kinds: &'a [&str]) -> impl Iterator<Item = &'a Entry> {
    entries.iter().filter(|entry| kinds.contains(&entry.kind))
}

/// Some items keep their name one level down.
fn name_of(item: &Value) -> Option<&str> {
    let mut places = [item].into_iter().chain(item.as_object()?.values());
    places.find_map(|place| place["name"].as_str()).filter(|name| !name.is_empty())
}

fn contracts(all: &[Contract]) -> String {
    let each = all.iter().map(|contract| format!("{} v{}", contract.name, contract.version));
    Vec::from_iter(each).join(", ")
}

fn section(title: &str, body: &str) -> String {
    match body.is_empty() {
        true => format!("\n{title}: none\n"),
        false => body.lines().fold(format!("\n{title}:\n"), |all, line| all + "  " + line + "\n"),
    }
}
