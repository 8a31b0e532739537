//! Stores a file in batches. Each is stored whole or not at all, and storing one again changes nothing.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use harness_sdk::prelude::*;
use harness_seams::graph::{Batch, Entity, GraphStore, Ids, Import, Imported, Keyed};

use crate::names::keys;
use crate::rows::{self, Row};

pub const MAX_FILE_BYTES: u64 = 64 << 20;
const BATCH_ROWS: usize = 1000;
const MAX_FAULTS: usize = 20;

pub async fn run(cx: &Context, Import { space, bytes, progress, .. }: Import) -> Result<Imported> {
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::new(
            code::INVALID,
            format!("it has more than {} MiB", MAX_FILE_BYTES >> 20),
        )
        .remedy("split it"));
    }
    let (rows, mut imported) = cx.unless_cancelled(cx.blocking(move || parse(&bytes))).await??;
    for (at, rows_now) in rows.chunks(BATCH_ROWS).enumerate() {
        if cx.is_cancelled() {
            return Err(Error::cancelled());
        }
        imported.renamed += store(&cx.service(), batch(&space, rows_now)).await?;
        if let Some(progress) = &progress {
            let _ = progress
                .call(cx, &((at * BATCH_ROWS + rows_now.len()) as f32 / rows.len() as f32))
                .await;
        }
    }
    Ok(imported)
}

fn parse(bytes: &[u8]) -> Result<(Vec<Row>, Imported)> {
    let (mut rows, mut imported) = (Vec::new(), Imported::default());
    let (mut seen, hasher) = (HashSet::new(), RandomState::new());
    rows::read(bytes, |line, row| {
        let mut is_repeat = |names: &[&String]| u64::from(!seen.insert(hasher.hash_one(names)));
        match &row {
            Ok(Row::Entity(entity)) => {
                imported.entities += 1;
                imported.repeated += is_repeat(&[&entity.id]);
            }
            Ok(Row::Relation(it, _)) => {
                imported.relations += 1;
                imported.repeated += is_repeat(&[&it.from, &it.kind, &it.to]);
            }
            Err(error) => {
                imported.skipped += 1;
                imported.faults.extend(
                    (imported.faults.len() < MAX_FAULTS)
                        .then(|| format!("line {line}: {}", error.message)),
                );
            }
        }
        rows.extend(row);
    })?;
    if rows.is_empty() {
        let cause = imported
            .faults
            .first()
            .map_or("it has no rows".into(), |fault| format!("no row can be used; {fault}"));
        return Err(Error::new(code::INVALID, cause)
            .remedy("give each entity or relation a row, or a line of JSON"));
    }
    Ok((rows, imported))
}

fn is_bare(entity: &Entity) -> bool {
    *entity == Entity::new(&entity.id, &entity.id)
}

/// An end that has a name or a type takes the place of one of which only the id is known. Gives how
/// many stored entities get another name, as when two tables both count their ids from 1.
async fn store(store: &GraphStore, mut batch: Batch) -> Result<u64> {
    let described = batch.entities.iter().filter(|it| !it.stand_in || !is_bare(&it.entity));
    let described = Vec::from_iter(described.map(|it| it.entity.id.clone()));
    let mut renamed = 0;
    if !described.is_empty() {
        let known = match store.entities(Ids::new(&batch.space, described)).await {
            Err(error) if error.is(code::NOT_FOUND) => Vec::new(),
            known => known?,
        };
        let known = HashMap::<_, _>::from_iter(known.iter().map(|entity| (&entity.id, entity)));
        for new in &mut batch.entities {
            let Some(old) = known.get(&new.entity.id) else { continue };
            new.stand_in &= !is_bare(old);
            let had_another_name = old.name != old.id && old.name != new.entity.name;
            renamed += u64::from(!new.stand_in && had_another_name);
        }
    }
    store.put(batch).await.map(|()| renamed)
}

/// Of two rows for one thing, the later counts.
fn batch(space: &str, rows: &[Row]) -> Batch {
    let (mut entities, mut relations) = (BTreeMap::new(), BTreeMap::new());
    for row in rows {
        match row {
            Row::Entity(entity) => drop(entities.insert(&entity.id, (entity, false))),
            Row::Relation(relation, ends) => {
                for end in ends.iter() {
                    let known = entities.entry(&end.id).or_insert((end, true));
                    if known.1 && is_bare(known.0) {
                        known.0 = end;
                    }
                }
                relations.insert((&relation.from, &relation.kind, &relation.to), relation.clone());
            }
        }
    }
    let keyed = entities
        .into_values()
        .map(|(entity, stands_in)| Keyed::new(entity.clone(), keys(entity)).stand_in(stands_in));
    Batch::new(space, Vec::from_iter(keyed), Vec::from_iter(relations.into_values()))
}
