//! Serves `snapshot`, `compare` and `restore`.

mod apply;
mod arrivals;
mod capture;
mod changes;
mod heirs;
mod listing;
mod pack;
mod plan;
mod report;
mod stamps;
mod store;
mod tree;

use std::collections::HashMap;
use std::path::Path;

use harness_sdk::prelude::*;
use harness_seams::fs::Access;
use harness_seams::fs::snapshots::{
    Capture, Compare, Comparison, Restore, Restored, Snapshot, Stretch,
};
use harness_seams::scope::ScopeExt;

use crate::bars::{Hidden, Protected};
use crate::place::{Place, text};
use arrivals::Began;
use capture::{Manner, capture};
use plan::Plan;
use store::Store;
use tree::{Kind, parse_id};

/// The most paths in any list of a reply.
const MOST_LISTED: usize = 1000;

pub fn snapshot(cx: &Context, request: &Capture) -> Result<Snapshot> {
    let (root, mut store) = open(cx)?;
    // One that covers no other begins a stretch.
    let begins = request.covering.is_empty();
    let began = if begins { None } else { Began::load(&store.folder) };
    let snapshot = capture(cx, &root, &mut store, request, Manner { began, ..Manner::default() })?;
    if begins {
        let _ = Began::mark(&store.folder);
    }
    Ok(snapshot)
}

pub fn compare(cx: &Context, request: &Compare) -> Result<Comparison> {
    let (root, mut store) = open(cx)?;
    let now = match request.stretches.last() {
        Some(last) if last.after.is_none() => {
            let again = covering(request.limits.as_ref(), &request.stretches);
            capture(cx, &root, &mut store, &again, Manner::default())?.id
        }
        _ => String::new(),
    };
    let scope = cx.scope();
    let hidden = Hidden::of(&scope)?;
    let changes = changes::net(&store, &request.stretches, &now)?;
    let shown = changes.iter().filter(|(path, _)| !hidden.covers(&root.real.join(path)));
    let shown = shown.map(|(path, change)| (path.as_path(), change.pair));
    report::comparison(&store, shown, request.patch_bytes)
}

pub fn restore(cx: &Context, request: &Restore) -> Result<Restored> {
    let (root, mut store) = open(cx)?;
    let scope = cx.scope();
    if !scope.writable().iter().any(|folder| root.real.starts_with(folder)) {
        let cause = format!("`{}` is outside the folders that may be changed", text(&root.real));
        return Err(Error::new(code::DENIED, cause));
    }
    let mut again = covering(request.limits.as_ref(), &request.stretches);
    let now = capture(cx, &root, &mut store, &again, Manner::default())?;
    let (hidden, protected) = (Hidden::of(&scope)?, Protected::of(&scope)?);
    let mut changes = changes::net(&store, &request.stretches, &now.id)?;
    let heirs = if request.force { HashMap::new() } else { heirs::find(&store, &changes)? };
    changes.retain(|path, _| !hidden.covers(&root.real.join(path)));
    let is_protected = |path: &Path| protected.covers(&root.real.join(path));
    let mut plan =
        Plan::new(&store, &changes, &heirs, parse_id(&now.id)?, request.force, &is_protected)?;

    // What is about to go must be as sound in the store as what is to come back.
    let nodes = plan.steps.values().flat_map(|step| [step.old, step.new]).flatten();
    for node in nodes.filter(|node| node.kind != Kind::Folder) {
        if cx.is_cancelled() {
            return Err(Error::cancelled());
        }
        store.read(&node.hash)?;
    }
    if !request.dry_run {
        apply::apply(&root, &store, &mut plan);
    }
    let pairs = plan.steps.iter().chain(&plan.unrecorded).map(|(path, pair)| (&**path, *pair));
    let done = report::comparison(&store, pairs, request.patch_bytes)?;
    let Plan { mut skipped, mut failed, .. } = plan;
    let more = cut(&mut skipped) + cut(&mut failed);
    let undo = (!request.dry_run).then(|| {
        again.covering.push(now.id.clone());
        // The files have changed, and without this only force could undo that.
        let again = again.max_files(u64::MAX).max_bytes(u64::MAX);
        let manner = Manner { outlasts_cancel: true, ..Manner::default() };
        let after = capture(cx, &root, &mut store, &again, manner).ok();
        Stretch::new(now.id).after(after.map(|after| after.id))
    });
    let restored = Restored::new().done(done).skipped(skipped).failed(failed).more(more);
    Ok(restored.uncovered(now.uncovered).undo(undo))
}

fn open(cx: &Context) -> Result<(Place, Store)> {
    let root = Place::of(&cx.scope(), Access::Read, ".")?;
    // A command may have put a link where the folder was.
    if root.real != Path::new(cx.scope().workspace()?) {
        let cause = format!("the workspace now leads to `{}`", root.shown());
        return Err(Error::new(code::DENIED, cause));
    }
    let store = Store::open(cx, &root.real)?;
    Ok((root, store))
}

/// Asks for a snapshot that can be compared with all of these.
fn covering(limits: Option<&Capture>, stretches: &[Stretch]) -> Capture {
    let ids = stretches.iter().flat_map(|it| [&it.before].into_iter().chain(&it.after));
    let mut ids: Vec<String> = ids.cloned().collect();
    ids.dedup();
    limits.cloned().unwrap_or_default().covering(ids)
}

/// Shortens a list for a reply, and says by how much.
fn cut<T>(list: &mut Vec<T>) -> u64 {
    list.drain(MOST_LISTED.min(list.len())..).count() as u64
}
