//! Keeps a collection's vectors in step with its passages. Each model has a set of its own, and the
//! collection is marked with the one that counts.

use std::collections::HashSet;
use std::path::Path;

use harness_sdk::prelude::*;
use harness_seams::models::{Capability, Embeddings, Models, Texts};
use harness_seams::passages::{Collection, Lookup, Passage, Passages, Selection};
use harness_seams::vectors::{Batch, Point, Removal, Set, Vectors, pack};

/// Embedded to learn which set is today's.
const PROBE: &str = "probe";
const AT_ONCE: usize = 256;
/// Another process may add passages meanwhile, and it then mends too.
const MAX_PASSES: usize = 4;

type Progress<'a> = Option<&'a Handler<f32, ()>>;

pub fn marked_set(Collection { id, model, dimensions, .. }: &Collection) -> Option<Set> {
    (*dimensions > 0).then(|| Set::new(format!("{id} {model}"), *dimensions))
}

/// The collection, as it would be marked for such vectors.
pub fn marked_for(collection: &Collection, made: &Embeddings) -> Collection {
    collection
        .clone()
        .model(&made.model)
        .dimensions(made.vectors.first().map_or(0, Vec::len) as u32)
}

/// With its place, which often says what it is about.
pub fn text(passage: &Passage) -> String {
    let name = Path::new(&passage.source).file_stem().unwrap_or_default().to_string_lossy();
    format!(
        "{}\n{}",
        if passage.heading.is_empty() { &name } else { &*passage.heading },
        passage.text
    )
}

/// Embeds new passages.
pub async fn store(
    cx: &Context,
    collection: &Collection,
    passages: &[&Passage],
    progress: Progress<'_>,
) -> Result<()> {
    for (at, batch) in passages.chunks(AT_ONCE).enumerate() {
        let marked = store_batch(cx, collection, batch).await?;
        if at == 0 && collection.dimensions == 0 {
            cx.service::<Passages>().mark(marked).await?;
        }
        report(cx, progress, at * AT_ONCE + batch.len(), passages.len()).await;
    }
    Ok(())
}

async fn store_batch(
    cx: &Context,
    collection: &Collection,
    passages: &[&Passage],
) -> Result<Collection> {
    let made = cx
        .service::<Models>()
        .embed(Texts::new(Vec::from_iter(passages.iter().map(|it| text(it)))))
        .await?;
    let marked = marked_for(collection, &made);
    if let Some(set) = marked_set(&marked) {
        let points = passages
            .iter()
            .zip(&made.vectors)
            .map(|(passage, vector)| Point::new(passage.id, pack(vector)));
        cx.service::<Vectors>().put(Batch::new(set, Vec::from_iter(points))).await?;
    }
    Ok(marked)
}

async fn report(cx: &Context, progress: Progress<'_>, done: usize, total: usize) {
    if let Some(progress) = progress {
        let _ = progress.call(cx, &(done as f32 / total as f32)).await;
    }
}

/// It compares ids, so it mends whatever happened: a crash, an outage, another model or another store.
pub async fn mend(
    cx: &Context,
    before: Collection,
    probe: bool,
    progress: Progress<'_>,
) -> Result<u64> {
    let (passages, vectors) = (cx.service::<Passages>(), cx.service::<Vectors>());
    let assigned = cx.service::<Models>().assignments(()).await?;
    let is_marked = assigned.iter().any(|it| {
        it.capability == Capability::Embedding
            && format!("{}/{}", it.provider, it.model) == before.model
    });
    let (mut target, mut made) =
        (if is_marked && !probe { before.clone() } else { before.clone().dimensions(0_u32) }, 0);
    for pass in 0..MAX_PASSES {
        let mut missing = passages.ids(Selection::new(&before.name)).await?;
        if target.dimensions == 0 && !missing.is_empty() {
            target = marked_for(
                &before,
                &cx.service::<Models>().embed(Texts::new([PROBE.to_owned()])).await?,
            );
        }
        let Some(set) = marked_set(&target) else { break };
        let mut strays = HashSet::<u64>::from_iter(vectors.ids(set.clone()).await?);
        missing.retain(|id| !strays.remove(id));
        // Some may be another writer's, whose passages are about to come. A later pass makes those again.
        strays.retain(|_| pass == 0);
        if missing.is_empty() && strays.is_empty() {
            break;
        }
        vectors.remove(Removal::new(set, Vec::from_iter(strays))).await?;
        for (at, ids) in missing.chunks(AT_ONCE).enumerate() {
            let batch = passages.get(Lookup::new(&before.name, ids)).await?;
            if batch.is_empty() {
                continue;
            }
            let marked = store_batch(cx, &before, &Vec::from_iter(&batch)).await?;
            made += batch.len() as u64;
            // The model has kept its name, and changed its size.
            if std::mem::replace(&mut target, marked) != target {
                break;
            }
            report(cx, progress, at * AT_ONCE + ids.len(), missing.len()).await;
        }
    }
    if target.dimensions > 0 && target != before {
        // In this order, a crash between them leaves no set that nothing knows of.
        if let Some(old) = marked_set(&before) {
            vectors.clear(old).await?;
        }
        passages.mark(target).await?;
    }
    Ok(made)
}
