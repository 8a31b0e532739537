//! `plugins add` and `plugins update`. Code is tried in each of its profiles before any file that
//! the harness reads is touched.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use harness_sdk::protocol::Manifest;
use toml_edit::Array;

use crate::artifact::Code;
use crate::profile::Profile;
use crate::request::{Request, say};
use crate::source::{Fetched, Source};
use crate::store::{self, Placement, Record, Replaced, Store};
use crate::tree::{self, At};
use crate::trial::{self, Passed, Plan, Trial};

mod report;

/// What an install did.
pub struct Installed {
    old: Option<Record>,
    new: Record,
    manifest: Manifest,
    /// In the profile in which it was to be enabled.
    enabled: Option<(PathBuf, Plan, Passed)>,
}

pub fn add(request: &Request) -> Result<()> {
    let word = request.required("harness plugins add PATH|GIT_URL|ARCHIVE")?;
    let installed = install(request, Source::parse(request, word)?, None)?;
    say(installed.report(&request.profile))
}

pub fn update(request: &Request) -> Result<()> {
    let store = Store::new(&request.cx);
    let one = |name: &str| say(install(request, store.get(name)?.source, Some(name))?.change());
    if let Some(name) = request.argument()? {
        return one(name);
    }
    let (names, mut failed) = (store.names(), Vec::new());
    for name in &names {
        match one(name) {
            Err(error) if error.is(code::CANCELLED) => return Err(error),
            Err(error) => {
                tracing::error!("{error}");
                failed.push(name.as_str());
            }
            Ok(()) => {}
        }
    }
    match (names.is_empty(), failed.is_empty()) {
        (true, _) => say("No plugin has been added."),
        (_, true) => Ok(()),
        _ => Err(Error::failed(format!("not updated: {}", failed.join(", ")))),
    }
}

/// Installs what `source` gives. Unless it is `updating` a plugin, it enables it too.
pub fn install(request: &Request, source: Source, updating: Option<&str>) -> Result<Installed> {
    let (cx, store) = (&request.cx, Store::new(&request.cx));
    let Fetched { code, revision, stage } = source.fetch(request)?;
    let sha256 = tree::sha256(code.path())?;
    // A traceback should name the author's files, and not their scratch copies.
    let (staged, origin) = (code.path().display().to_string(), source.to_string());
    let retell = |error: Error| match error.message.contains(&staged) {
        true => Error::new(&error.code, error.to_string().replace(&staged, &origin)),
        false => error,
    };
    let manifest = trial::manifest(request, &code, stage.path()).map_err(retell)?;
    let name = &manifest.name.clone();

    let _lock = store.lock(cx)?;
    let old = previous(&store, name, updating)?;
    let mut new = Record {
        format: store::FORMAT,
        name: name.clone(),
        version: manifest.version.clone(),
        provides: manifest.provides.iter().map(|service| service.name.clone()).collect(),
        command: code.command_in(&store.version(name, &sha256)),
        profiles: old.iter().flat_map(|old| old.profiles.clone()).collect(),
        source,
        revision,
        sha256,
    };
    if updating.is_none() && new.profiles.iter().all(|each| each.profile != request.profile) {
        new.profiles.push(Placement { profile: request.profile.clone(), replaced: Vec::new() });
    }
    let (mut drafts, mut enabled) = (Vec::new(), None);
    for Placement { profile, replaced } in &mut new.profiles {
        let enable = updating.is_none() && *profile == request.profile;
        let mut file = Profile::open(cx, profile)?;
        if !is_ours(&file, name, &store) {
            match file.row(name).filter(|_| enable) {
                Some(_) => return Err(taken(&file, name)),
                None if enable => {}
                None => continue,
            }
        }
        let isolate = enable && request.has("isolate") && new.command.is_none();
        let mut plan = Plan { enable, isolate, ..Plan::default() };
        let trial = Trial { request, profile, name, code: &code, stage: stage.path() };
        let passed = trial.run(&manifest, &mut plan).map_err(|error| {
            retell(error).context(format!(
                "nothing changed, since `{profile}` would fail with this `{name}`"
            ))
        })?;
        // The user may have saved the file during the trial.
        file = Profile::open(cx, profile)?;
        let before = old.as_ref().and_then(|old| old.command.as_deref());
        point(&mut file, name, before, new.command.as_deref())?;
        replaced.extend(switch(&mut file, name, &plan)?);
        drafts.extend(file.draft()?);
        if enable {
            enabled = Some((file.file, plan, passed));
        }
    }

    let record = store.draft(&new)?;
    place(&code, &store.code(&new), &new.sha256)?;
    record.commit()?;
    drafts.into_iter().try_for_each(|draft| draft.commit())?;
    if old.as_ref().is_none_or(|old| old.sha256 != new.sha256) {
        // An agent runs the version before this one until its next turn.
        let running = old.iter().filter(|old| old.command.is_some()).map(|old| store.code(old));
        store.prune(name, &Vec::from_iter(running.chain([store.code(&new)])));
    }
    Ok(Installed { old, new, manifest, enabled })
}

/// The record that a plugin called `name` would replace.
fn previous(store: &Store, name: &str, updating: Option<&str>) -> Result<Option<Record>> {
    match updating {
        Some(old) if old == name => return store.get(name).map(Some),
        Some(old) => {
            return Err(Error::failed(format!("the source of `{old}` now gives `{name}`"))
                .remedy(format!("remove `{old}`, and add that source again")));
        }
        None => {}
    }
    let (old, library) = (store.find(name)?, store.library(name));
    if old.as_ref().is_none_or(|old| old.command.is_some()) && library.exists() {
        return Err(Error::failed(format!("another plugin is installed under the name `{name}`"))
            .at(library.display())
            .remedy("remove that one, or give this one another name"));
    }
    Ok(old)
}

/// Whether the file has a row `name` that runs the added plugin, and no code of the user's choice.
pub fn is_ours(file: &Profile, name: &str, store: &Store) -> bool {
    let folder = store.folder(name);
    let is_inside = |word: &String| Path::new(word).starts_with(&folder);
    let recorded = || store.find(name).ok().flatten().and_then(|record| record.command);
    match (file.command(name), file.get(name, "use")) {
        (Some(command), _) => command.iter().any(is_inside) || Some(command) == recorded(),
        (None, Some(plugin)) => plugin.as_str() == Some(name),
        (None, None) => file.row(name).is_some(),
    }
}

fn taken(file: &Profile, name: &str) -> Error {
    Error::failed(format!("this profile already has a row `{name}`, which runs other code"))
        .at(file.file.display())
        .remedy("take its `use` or `command` out, or give the plugin another name")
}

/// Makes the row run the new code. Arguments that the user put after the command stay.
fn point(
    file: &mut Profile,
    name: &str,
    old: Option<&[String]>,
    new: Option<&[String]>,
) -> Result<()> {
    let Some(new) = new else {
        file.set(name, "use", name)?;
        return file.unset(name, "command");
    };
    let current = file.command(name).unwrap_or_default();
    let added = old.and_then(|old| current.strip_prefix(old));
    if added.is_none() && !current.is_empty() {
        tracing::warn!("replacing your own `command` for `{name}`, which was {current:?}");
    }
    file.set(name, "command", Array::from_iter(new.iter().chain(added.unwrap_or_default())))?;
    file.unset(name, "use")?;
    file.unset(name, "isolate")
}

/// Switches the row on and its rivals off, as far as `plan` says.
fn switch(file: &mut Profile, name: &str, plan: &Plan) -> Result<Vec<Replaced>> {
    if plan.isolate {
        file.set(name, "isolate", true)?;
    }
    if plan.waits_for.is_some() {
        file.set(name, "enabled", false)?;
    } else if plan.enable {
        file.unset(name, "enabled")?;
    }
    let replace = |row: &String| {
        let enabled = file.get(row, "enabled").and_then(|enabled| enabled.as_bool());
        let replaced = Replaced { row: row.clone(), enabled, was_named: file.row(row).is_some() };
        file.set(row, "enabled", false).map(|()| replaced)
    };
    plan.replaced.iter().map(replace).collect()
}

/// By a rename, so that a process which has loaded the old file keeps it.
fn place(code: &Code, to: &Path, sha256: &str) -> Result<()> {
    if tree::sha256(to).is_ok_and(|there| there == sha256) {
        return Ok(());
    }
    match code {
        Code::Library(path) => File::open(path).and_then(|file| file.sync_all()).at(path)?,
        // Only a damaged copy of this same version can be in the way.
        Code::Process { .. } => drop(fs::remove_dir_all(to)),
    }
    fs::rename(code.path(), to).at(to)
}
