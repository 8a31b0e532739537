//! Two commands that must work when a boot would fail, and so can't be plugins.

use harness_kernel::compose::show;
use harness_kernel::{Assembly, Kernel, Part, State};
use harness_sdk::command::{columns, print, printable};
use harness_sdk::protocol::{Folders, Manifest};
use harness_sdk::{Error, Result};
use serde_json::{Value, json};

/// `config show`. What would stop a boot is a warning here.
pub fn show_config(assembly: &Assembly<'_>) -> Result<u8> {
    let rows = assembly.parts.iter().map(|part| {
        show(&part.spec, manifest(part).map_or(&Value::Null, |manifest| &manifest.config))
    });
    print(&printable(&rows.collect::<Vec<_>>().join("\n")))?;
    assembly.problems().iter().for_each(|error| tracing::warn!("{error}"));
    Ok(0)
}

/// `plugins list`. It starts whatever can start, so that the states are real.
pub async fn list_plugins(assembly: &Assembly<'_>, folders: Folders, as_json: bool) -> Result<u8> {
    assembly.fault.iter().for_each(|error| tracing::warn!("{error}"));
    let kernel = Kernel::new(folders).await?;
    let started = start_what_can(assembly, &kernel).await?.into_iter();
    let entries: Vec<_> =
        started.map(|(part, error)| (describe(part, error.as_ref()), error)).collect();
    kernel.shutdown().await;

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

/// Each row, and why it failed if it did.
pub async fn start_what_can<'a, 'b>(
    assembly: &'a Assembly<'b>,
    kernel: &Kernel,
) -> Result<Vec<(&'a Part<'b>, Option<Error>)>> {
    let enabled = assembly.parts.iter().filter(|part| part.spec.disabled.is_none());
    let mut rows: Vec<_> = enabled.filter_map(|part| part.row().ok()).collect();
    rows.iter_mut().for_each(|row| row.optional = true);
    kernel.boot(rows).await?;
    kernel.wake_all().await;
    let mut started = Vec::new();
    for part in &assembly.parts {
        let error = match kernel.state(&part.spec.id).await {
            Some(State::Failed(error)) => Some(assembly.explain(error)),
            None if part.spec.disabled.is_none() => part.row().err(),
            _ => None,
        };
        started.push((part, error));
    }
    Ok(started)
}

fn describe(part: &Part<'_>, error: Option<&Error>) -> Value {
    let manifest = manifest(part);
    let state = match (&part.spec.disabled, error) {
        (Some(_), _) => "disabled",
        (None, Some(_)) => "failed",
        (None, None) => "active",
    };
    let mut entry = json!({
        "id": part.spec.id,
        "name": manifest.map_or(&part.spec.plugin, |manifest| &manifest.name),
        "version": manifest.map(|manifest| &manifest.version),
        "state": state,
        "source": part.source().ok().map(|source| source.to_string()),
    });
    if let Some(error) = error {
        entry["error"] = json!(error);
    }
    entry
}

/// A disabled row's library is left unloaded: loading it may be the trouble.
fn manifest<'a>(part: &'a Part<'_>) -> Option<&'a Manifest> {
    part.spec.disabled.is_none().then(|| part.manifest().ok()).flatten()
}
