//! Two commands that must work when a boot would fail, and so can't be plugins.

use std::sync::Arc;

use harness_kernel::compose::show;
use harness_kernel::{Assembly, Kernel, Part, State, Supervisor};
use harness_sdk::command::{columns, print, printable};
use harness_sdk::protocol::Manifest;
use harness_sdk::{Error, Result};
use serde_json::{Value, json};

/// `config show`. What would stop a boot is a warning here.
pub fn show_config(assembly: &Assembly) -> Result<u8> {
    let rows = assembly.parts.iter().map(|part| {
        show(&part.spec, manifest(part).map_or(&Value::Null, |manifest| &manifest.config))
    });
    print(&printable(&rows.collect::<Vec<_>>().join("\n")))?;
    assembly.problems().iter().for_each(|error| tracing::warn!("{error}"));
    Ok(0)
}

/// `plugins list`. It starts whatever can start, so that the states are real.
pub async fn list_plugins(host: &Supervisor, assembly: &Assembly, as_json: bool) -> Result<u8> {
    assembly.fault.iter().for_each(|error| tracing::warn!("{error}"));
    let started = start(assembly, &assembly.chosen(None)?, host.kernel()).await?.into_iter();
    let entries: Vec<_> =
        started.map(|(part, error)| (describe(part, error.as_ref()), error)).collect();
    host.check().await.unwrap_or_else(|error| tracing::warn!("{error}"));

    if as_json {
        let list: Vec<_> = entries.into_iter().map(|(entry, _)| entry).collect();
        return print(&format!("{:#}\n", Value::from(list))).map(|()| 0);
    }
    let keys = ["id", "name", "version", "state", "source"];
    let lines =
        entries.iter().map(|(entry, _)| keys.map(|key| entry[key].as_str().unwrap_or("-").into()));
    print(&columns(&[keys.map(str::to_uppercase)].into_iter().chain(lines).collect::<Vec<_>>()))?;
    entries.iter().flat_map(|(_, error)| error).for_each(|error| tracing::warn!("{error}"));
    Ok(0)
}

/// Starts those of `chosen` that can. Gives each row, and why it failed if it did.
pub async fn start<'a>(
    assembly: &'a Assembly,
    chosen: &[&Arc<Part>],
    kernel: &Kernel,
) -> Result<Vec<(&'a Part, Option<Error>)>> {
    let mut rows: Vec<_> = chosen.iter().filter_map(|part| part.row().ok()).collect();
    rows.iter_mut().for_each(|row| row.optional = true);
    kernel.boot(rows).await?;
    kernel.wake_all().await;
    let mut started = Vec::new();
    for part in &assembly.parts {
        let error = match kernel.state(&part.spec.id).await {
            Some(State::Failed(error)) => Some(assembly.explain(error)),
            None if chosen.iter().any(|each| Arc::ptr_eq(each, part)) => part.row().err(),
            _ => None,
        };
        started.push((&**part, error));
    }
    Ok(started)
}

fn describe(part: &Part, error: Option<&Error>) -> Value {
    let row = part.listed(if error.is_some() { "failed" } else { "active" });
    let known = |text: String| Some(text).filter(|text| !text.is_empty());
    let mut entry = json!({
        "id": row.id,
        "name": row.name,
        "version": manifest(part).map(|_| row.version),
        "state": row.state,
        "source": known(row.source),
    });
    if part.spec.isolated.is_some() {
        entry["isolated"] = true.into();
    }
    if let Some(error) = error {
        entry["error"] = json!(error);
    }
    entry
}

/// A disabled row's library is left unloaded: loading it may be the trouble.
fn manifest(part: &Part) -> Option<&Manifest> {
    part.spec.disabled.is_none().then(|| part.manifest().ok()).flatten()
}
