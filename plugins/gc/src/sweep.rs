//! Removes the oldest files until the rest fit the budget.

use std::time::Duration;

use harness_sdk::prelude::*;
use harness_seams::gc::{Area, Report};

use crate::is_within;
use crate::store::{Store, problem};

/// Anything newer may be in use.
const RECENT: Duration = Duration::from_secs(60 * 60);

/// Fills in the areas of `report`, which says what the budget is and whether this is a dry run.
pub fn sweep(cx: &Context, report: &mut Report) -> Result<()> {
    let folders = cx.folders();
    let roots = [
        ("artifacts", folders.data.join("artifacts")),
        ("checkpoints", folders.data.join("checkpoints")),
        ("cache", folders.cache.clone()),
    ];
    let stores = roots.map(|(name, root)| {
        report.areas.push(Area::new(name, root.to_string_lossy(), 0u64, 0u64, 0u64));
        let opened = Store::open(&root, &[&folders.config, &folders.data]);
        opened.inspect_err(|error| report.problems.extend(problem(&root, error))).ok()
    });

    let (mut old, mut total) = (Vec::new(), 0u64);
    for (index, store) in stores.iter().enumerate() {
        let Some(store) = store else { continue };
        let leaves = store.leaves(cx, &mut report.problems)?;
        let used = leaves.iter().fold(0u64, |sum, leaf| sum.saturating_add(leaf.bytes));
        report.areas[index].used_bytes = used;
        total = total.saturating_add(used);
        let leaves = leaves.into_iter().filter(|leaf| !is_within(RECENT, leaf.modified));
        old.extend(leaves.map(|leaf| (index, store, leaf)));
    }
    old.sort_by_key(|(_, _, leaf)| leaf.modified);

    for (index, store, leaf) in old {
        if cx.is_cancelled() {
            return Err(Error::cancelled());
        }
        if leaf.is_folder {
            // One that this sweep empties waits for the next, as a writer may be about to use it.
            let _ = (!report.dry_run).then(|| store.remove(&leaf));
        } else if total > report.budget_bytes && !store.is_renewed(&leaf) {
            let removed = if report.dry_run { Ok(()) } else { store.remove(&leaf) };
            match removed.err().and_then(|error| problem(&store.root.join(&leaf.path), &error)) {
                Some(problem) => report.problems.push(problem),
                None => {
                    let area = &mut report.areas[index];
                    area.freed_bytes = area.freed_bytes.saturating_add(leaf.bytes);
                    area.freed_files += 1;
                    total = total.saturating_sub(leaf.bytes);
                }
            }
        }
    }
    Ok(())
}
