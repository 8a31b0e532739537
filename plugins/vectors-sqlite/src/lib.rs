//! Keeps vectors in a SQLite file for each tenant, and finds the nearest exactly.

mod sketch;

use std::collections::{BTreeMap, HashSet};

use harness_sdk::prelude::*;
use harness_seams::vectors::{
    Batch, Match, Probe, Removal, Set, Vectors, VectorsProvider, dot, unpack,
};
use harness_sqlite::rusqlite::{Transaction, params};
use harness_sqlite::{Config, Databases, Schema, execute, rows};

/// Sketches lie in blocks, since a scan of one row each would spend its time on the rows.
const BLOCK_SKETCHES: usize = 128;

static SCHEMA: Schema = Schema {
    name: "vectors",
    pragmas: "PRAGMA synchronous = NORMAL; PRAGMA mmap_size = 2147418112",
    migrations: &["
        CREATE TABLE sets (
            id INTEGER PRIMARY KEY, name TEXT NOT NULL, dimensions INTEGER NOT NULL, UNIQUE (name, dimensions)
        ) STRICT;
        CREATE TABLE blocks (
            id INTEGER PRIMARY KEY, set_id INTEGER NOT NULL, count INTEGER NOT NULL, sketches BLOB NOT NULL
        ) STRICT;
        CREATE INDEX blocks_by_count ON blocks (set_id, count);
        CREATE TABLE points (
            set_id INTEGER NOT NULL, id INTEGER NOT NULL, block INTEGER NOT NULL, vector BLOB NOT NULL,
            UNIQUE (set_id, id)
        ) STRICT;
    "],
};

plugin! {
    name: "vectors-sqlite",
    config: Config,
    lazy: true,
    adds: [Vectors::served_by(|config| Store(Databases::new(&SCHEMA, config)))],
}

struct Store(Databases);

#[async_trait]
impl VectorsProvider for Store {
    async fn put(&self, cx: Context, Batch { set, points, .. }: Batch) -> Result<()> {
        let writing = self.0.of_tenant(&cx)?.write(move |file| {
            execute(
                file,
                "INSERT OR IGNORE INTO sets (name, dimensions) VALUES (?, ?)",
                params![set.name, set.dimensions],
            )?;
            let Some(stored) = Stored::find(file, &set)? else { return Ok(()) };
            stored.remove(points.iter().map(|point| point.id))?;
            let mut rest = points.as_slice();
            while !rest.is_empty() {
                let (block, mut sketches) = stored.block_with_room()?;
                let room =
                    BLOCK_SKETCHES.saturating_sub(sketches.len() / stored.sketch_size).max(1);
                for point in rest.split_off(..room.min(rest.len())).unwrap_or_default() {
                    sketch::append(&mut sketches, point.id as i64, &set.check(&point.vector)?);
                    let row = params![stored.id, point.id as i64, block, &*point.vector];
                    execute(file, "INSERT INTO points VALUES (?, ?, ?, ?)", row)?;
                }
                stored.write(block, &sketches)?;
            }
            Ok(())
        });
        writing.await
    }

    async fn nearest(
        &self,
        cx: Context,
        Probe { set, vector, limit, .. }: Probe,
    ) -> Result<Vec<Match>> {
        let query = set.check(&vector)?;
        let reading = self.0.of_tenant(&cx)?.read(move |file| {
            let stored = Stored::find(file, &set)?.filter(|_| limit > 0);
            stored.map(|stored| stored.nearest(&query, limit)).transpose()
        });
        Ok(reading.await?.flatten().unwrap_or_default())
    }

    async fn ids(&self, cx: Context, set: Set) -> Result<Vec<u64>> {
        let reading = self.0.of_tenant(&cx)?.read(move |file| {
            let id = Stored::find(file, &set)?.map(|stored| stored.id);
            rows(file, "SELECT id FROM points WHERE set_id = ?", [id], |row| {
                Ok(row.get::<_, i64>(0)? as u64)
            })
        });
        Ok(reading.await?.unwrap_or_default())
    }

    async fn remove(&self, cx: Context, Removal { set, ids, .. }: Removal) -> Result<()> {
        let remove =
            move |file: &Transaction| Stored::find(file, &set)?.map_or(Ok(()), |it| it.remove(ids));
        self.0.of_tenant(&cx)?.write(remove).await
    }

    async fn clear(&self, cx: Context, set: Set) -> Result<()> {
        let writing = self.0.of_tenant(&cx)?.erase(move |file| {
            let id = Stored::find(file, &set)?.map(|stored| stored.id);
            for from in ["points WHERE set_id", "blocks WHERE set_id", "sets WHERE id"] {
                execute(file, &format!("DELETE FROM {from} = ?"), [id])?;
            }
            Ok(())
        });
        writing.await
    }
}

/// A set within one transaction.
struct Stored<'a> {
    file: &'a Transaction<'a>,
    id: i64,
    sketch_size: usize,
}

impl<'a> Stored<'a> {
    fn find(file: &'a Transaction, set: &Set) -> Result<Option<Self>> {
        let sql = "SELECT id FROM sets WHERE name = ? AND dimensions = ?";
        let id = rows(file, sql, params![set.name, set.dimensions], |row| row.get(0))?.pop();
        Ok(id.map(|id| Self { file, id, sketch_size: sketch::size(set.dimensions) }))
    }

    fn block_with_room(&self) -> Result<(i64, Vec<u8>)> {
        let sql = "SELECT id, sketches FROM blocks WHERE set_id = ? AND count < ? LIMIT 1";
        if let Some(found) =
            rows(self.file, sql, [self.id, BLOCK_SKETCHES as i64], |row| row.try_into())?.pop()
        {
            return Ok(found);
        }
        execute(
            self.file,
            "INSERT INTO blocks (set_id, count, sketches) VALUES (?, 0, x'')",
            [self.id],
        )?;
        Ok((self.file.last_insert_rowid(), Vec::new()))
    }

    fn write(&self, block: i64, sketches: &[u8]) -> Result<()> {
        match (sketches.len() / self.sketch_size) as i64 {
            0 => execute(self.file, "DELETE FROM blocks WHERE id = ?", [block]),
            count => execute(
                self.file,
                "UPDATE blocks SET count = ?, sketches = ? WHERE id = ?",
                params![count, sketches, block],
            ),
        }
        .map(drop)
    }

    fn remove(&self, ids: impl IntoIterator<Item = u64>) -> Result<()> {
        let mut by_block = BTreeMap::<i64, HashSet<i64>>::new();
        for id in ids.into_iter().map(|id| id as i64) {
            // Not `RETURNING`, which would make a journal for each statement.
            let sql = "SELECT block FROM points WHERE set_id = ? AND id = ?";
            for block in rows(self.file, sql, [self.id, id], |row| row.get(0))? {
                execute(
                    self.file,
                    "DELETE FROM points WHERE set_id = ? AND id = ?",
                    [self.id, id],
                )?;
                by_block.entry(block).or_default().insert(id);
            }
        }
        for (block, gone) in by_block {
            let sql = "SELECT sketches FROM blocks WHERE id = ?";
            let before = rows(self.file, sql, [block], |row| row.get::<_, Vec<u8>>(0))?.concat();
            let kept =
                before.chunks_exact(self.sketch_size).filter(|it| !gone.contains(&sketch::id(it)));
            self.write(block, &Vec::from_iter(kept).concat())?;
        }
        Ok(())
    }

    fn nearest(&self, query: &[f32], limit: usize) -> Result<Vec<Match>> {
        let mut sieve = sketch::Sieve::new(query, limit);
        rows(self.file, "SELECT sketches FROM blocks WHERE set_id = ?", [self.id], |row| {
            sieve.scan(row.get_ref(0)?.as_blob()?);
            Ok(())
        })?;
        let mut best = Vec::<Match>::new();
        for (id, at_most) in sieve.candidates() {
            if best.get(limit - 1).is_some_and(|last| last.score >= at_most) {
                break;
            }
            let sql = "SELECT vector FROM points WHERE set_id = ? AND id = ?";
            for score in rows(self.file, sql, [self.id, id], |row| {
                Ok(dot(query, &unpack(row.get_ref(0)?.as_blob()?)))
            })? {
                best.insert(
                    best.partition_point(|it| it.score >= score),
                    Match::new(id as u64, score),
                );
                best.truncate(limit);
            }
        }
        Ok(best)
    }
}
