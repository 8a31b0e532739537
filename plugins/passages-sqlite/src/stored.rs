//! One collection's rows, within a transaction.

use std::collections::{HashMap, HashSet};

use harness_sdk::prelude::*;
use harness_seams::passages::{Collection, Document, Passage, Version, no_collection};
use harness_seams::vectors::Match;
use harness_sqlite::rusqlite::{self, Row, Transaction, params};
use harness_sqlite::{execute, rows};

use crate::index::Index;
use crate::segment::Segment;

pub fn collections(file: &Transaction, only: Option<&str>) -> Result<Vec<Collection>> {
    let sql = "SELECT name, uid, documents, passages, model, dimensions FROM collections
        WHERE ?1 IS NULL OR name = ?1 ORDER BY name";
    rows(file, sql, [only], |row| {
        let collection =
            Collection::new(text(row, 0)?, text(row, 1)?, number(row, 2)?, number(row, 3)?);
        Ok(collection.model(text(row, 4)?).dimensions(row.get::<_, u32>(5)?))
    })
}

pub fn create(file: &Transaction, name: &str) -> Result<Collection> {
    let uid = uuid::Uuid::new_v4().simple().to_string();
    execute(file, "INSERT OR IGNORE INTO collections (name, uid) VALUES (?, ?)", [name, &uid])?;
    collections(file, Some(name))?.pop().ok_or_else(|| no_collection(name))
}

pub fn indexed(versions: &[Version]) -> Segment {
    let mut segment = Segment::default();
    for Version { source, passages, .. } in versions {
        for Passage { id, heading, text, .. } in passages {
            segment.add(*id, harness_terms::of_passage(source, heading, text));
        }
    }
    segment
}

pub struct Stored<'a> {
    file: &'a Transaction<'a>,
    id: i64,
}

impl<'a> Stored<'a> {
    pub fn find(file: &'a Transaction, name: &str) -> Result<Self> {
        let id = rows(file, "SELECT id FROM collections WHERE name = ?", [name], |row| row.get(0))?
            .pop();
        Ok(Self { file, id: id.ok_or_else(|| no_collection(name))? })
    }

    pub fn mark(&self, Collection { model, dimensions, .. }: &Collection) -> Result<()> {
        let sql = "UPDATE collections SET model = ?, dimensions = ? WHERE id = ?";
        execute(self.file, sql, params![model, dimensions, self.id]).map(drop)
    }

    pub fn delete(&self) -> Result<()> {
        for from in
            ["passages WHERE collection", "documents WHERE collection", "collections WHERE id"]
        {
            execute(self.file, &format!("DELETE FROM {from} = ?"), [self.id])?;
        }
        Index::open(self.file, self.id)?.clear()
    }

    pub fn documents(&self, sources: Option<Vec<String>>) -> Result<Vec<Document>> {
        let sql = "SELECT source, digest, passages FROM documents d WHERE d.collection = ?1";
        let mut found = self.select(sql, sources, |row| {
            Ok(Document::new(text(row, 0)?, text(row, 1)?, number(row, 2)?))
        })?;
        found.sort_by(|one, other| one.source.cmp(&other.source));
        Ok(found)
    }

    pub fn ids(&self, sources: Option<Vec<String>>) -> Result<Vec<u64>> {
        let sql = "SELECT key FROM documents d JOIN passages p ON p.document = d.id WHERE d.collection = ?1";
        self.select(sql, sources, |row| number(row, 0))
    }

    fn select<T>(
        &self,
        sql: &str,
        sources: Option<Vec<String>>,
        read: fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let Some(sources) = sources else { return rows(self.file, sql, [self.id], read) };
        let sql = format!("{sql} AND d.source IN (SELECT value FROM json_each(?2))");
        rows(self.file, &sql, params![self.id, json!(sources).to_string()], read)
    }

    /// Gives the ids of the passages that went. `segment` has all that the versions hold.
    pub fn put(&self, versions: &[Version], segment: &Segment) -> Result<Vec<u64>> {
        let mut before = HashSet::new();
        let gone = versions
            .iter()
            .map(|version| self.put_rows(version, &mut before))
            .collect::<Result<Vec<_>>>()?;
        Index::open(self.file, self.id)?.replace(&before, segment)?;
        Ok(gone.concat())
    }

    /// Adds the ids of the document's earlier passages to `earlier`.
    fn put_rows(&self, version: &Version, earlier: &mut HashSet<u64>) -> Result<Vec<u64>> {
        let (Self { file, id }, count) = (self, version.passages.len() as i64);
        let sql = "SELECT id, passages FROM documents WHERE collection = ? AND source = ?";
        let before: Option<(i64, i64)> =
            rows(file, sql, params![id, version.source], |row| row.try_into())?.pop();
        let row = params![before.map(|it| it.0), id, version.source, version.digest, count];
        execute(file, "INSERT OR REPLACE INTO documents VALUES (?, ?, ?, ?, ?)", row)?;
        let document = file.last_insert_rowid();

        let old =
            rows(file, "SELECT key, id FROM passages WHERE document = ?", [document], |row| {
                row.try_into()
            })?;
        let mut old = HashMap::<i64, i64>::from_iter(old);
        earlier.extend(old.keys().map(|key| *key as u64));
        for Passage { id: key, page, line, position, heading, text, .. } in &version.passages {
            if let Some(row) = old.remove(&(*key as i64)) {
                execute(
                    file,
                    "UPDATE passages SET page = ?, line = ?, position = ? WHERE id = ?",
                    params![page, line, position, row],
                )?;
                continue;
            }
            let row = params![id, *key as i64, document, page, line, heading, text, position];
            execute(file, "INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row)?;
        }
        for row in old.values() {
            execute(file, "DELETE FROM passages WHERE id = ?", [row])?;
        }

        if count == 0 {
            execute(file, "DELETE FROM documents WHERE id = ?", [document])?;
        }
        let more = [
            i64::from(count > 0) - i64::from(before.is_some()),
            count - before.map_or(0, |it| it.1),
            *id,
        ];
        execute(
            file,
            "UPDATE collections SET documents = documents + ?, passages = passages + ? WHERE id = ?",
            more,
        )?;
        Ok(old.into_keys().map(|key| key as u64).collect())
    }

    pub fn get(&self, ids: &[u64]) -> Result<Vec<Passage>> {
        let sql = "SELECT source, text, heading, page, line, position FROM passages p JOIN documents d ON d.id = p.document
            WHERE p.collection = ? AND key = ?";
        let mut found = Vec::new();
        for id in ids {
            found.extend(rows(self.file, sql, [self.id, *id as i64], |row| {
                let passage =
                    Passage::new(*id, text(row, 0)?, text(row, 1)?).heading(text(row, 2)?);
                let count = |at| row.get::<_, u32>(at);
                Ok(passage.page(count(3)?).line(count(4)?).position(count(5)?))
            })?);
        }
        Ok(found)
    }

    pub fn search(&self, query: &str, limit: usize) -> Result<Vec<Match>> {
        Index::open(self.file, self.id)?.search(&harness_terms::sought(query), limit)
    }
}

fn text(row: &Row, at: usize) -> rusqlite::Result<String> {
    row.get(at)
}

fn number(row: &Row, at: usize) -> rusqlite::Result<u64> {
    Ok(row.get::<_, i64>(at)? as u64)
}
