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
    let installed = install(request, Source::parse(request, word, request.has("release"))?, None)?;
    say(installed.report(&request.profile))
}

pub fn update(request: &Request) -> Result<()> {
    let store = Store::new(&request.cx);
    let one = |name: &str| {
        let Record { source, revision, .. } = store.get(name)?;
        say(install(request, source.keeping_to(revision), Some(name))?.change())
    };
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
    let old = previous(&store, name, &code, updating)?;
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
    let before = old.as_ref().and_then(|old| old.command.as_deref());
    let mut tried = Vec::new();
    for Placement { profile, replaced } in &mut new.profiles {
        let enable = updating.is_none() && *profile == request.profile;
        let Some(file) = open(cx, &store, profile, name, enable)? else { continue };
        let isolate = enable && request.has("isolate") && new.command.is_none();
        let mut plan = Plan { enable, isolate, ..Plan::default() };
        let arguments = &appended(&file, name, before).unwrap_or_default();
        let trial = Trial { request, profile, name, code: &code, arguments, stage: stage.path() };
        let passed = trial.run(&manifest, &mut plan).map_err(|error| {
            retell(error).context(format!(
                "nothing changed, since `{profile}` would fail with this `{name}`"
            ))
        })?;
        tried.push((&*profile, replaced, plan, passed));
    }

    // Only now, since the user may have saved any of the files during any of the trials.
    let (mut drafts, mut enabled) = (Vec::new(), None);
    for (profile, replaced, plan, passed) in tried {
        let Some(mut file) = open(cx, &store, profile, name, plan.enable)? else { continue };
        point(&mut file, name, before, new.command.as_deref())?;
        replaced.extend(switch(&mut file, name, &plan)?);
        drafts.extend(file.draft()?);
        if plan.enable {
            enabled = Some((file.file, plan, passed));
        }
    }

    let record = store.draft(&new)?;
    place(&code, &store.code(&new), &new.sha256)?;
    record.commit()?;
    drafts.into_iter().try_for_each(|draft| draft.commit())?;
    if let Some(old) = old.as_ref().filter(|old| old.sha256 != new.sha256) {
        store.retire(old, &new);
    }
    Ok(Installed { old, new, manifest, enabled })
}

/// The record that a plugin called `name` would replace.
fn previous(
    store: &Store,
    name: &str,
    code: &Code,
    updating: Option<&str>,
) -> Result<Option<Record>> {
    let old = match updating {
        Some(old) if old == name => Some(store.get(name)?),
        Some(old) => {
            return Err(Error::failed(format!("the source of `{old}` now gives `{name}`"))
                .remedy(format!("remove `{old}`, and add that source again")));
        }
        None => store.find(name)?,
    };
    // `a-b` and `a_b` share a library's name.
    let library = store.library(name);
    let is_library = matches!(code, Code::Library(_));
    if old.as_ref().is_none_or(|old| old.command.is_some() && is_library) && library.exists() {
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

/// The profile's file, unless it no longer runs the plugin and is not asked to.
fn open(
    cx: &Context,
    store: &Store,
    profile: &str,
    name: &str,
    enable: bool,
) -> Result<Option<Profile>> {
    let file = Profile::open(cx, profile)?;
    let is_ours = is_ours(&file, name, store);
    if enable && !is_ours && file.row(name).is_some() {
        let cause = format!("this profile already has a row `{name}`, which runs other code");
        return Err(Error::failed(cause)
            .at(file.file.display())
            .remedy("take its `use` or `command` out, or give the plugin another name"));
    }
    Ok((is_ours || enable).then_some(file))
}

/// What the user put after the command that was `written`, if the row still begins with that.
fn appended(file: &Profile, name: &str, written: Option<&[String]>) -> Option<Vec<String>> {
    Some(file.command(name)?.strip_prefix(written?)?.into())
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
    let added = appended(file, name, old);
    if added.is_none() && !current.is_empty() {
        tracing::warn!("replacing your own `command` for `{name}`, which was {current:?}");
    }
    file.set(name, "command", Array::from_iter(new.iter().chain(added.iter().flatten())))?;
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
