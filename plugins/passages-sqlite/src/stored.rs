//! One collection's rows, within a transaction.

use std::collections::HashMap;
use std::path::Path;

use harness_sdk::prelude::*;
use harness_seams::passages::{Collection, Document, Passage, Version, no_collection};
use harness_seams::vectors::Match;
use harness_sqlite::rusqlite::{self, Row, Transaction, params};
use harness_sqlite::{execute, rows};

/// A word of a heading or of the file's or its folder's name counts this many times.
const TITLE_WEIGHT: f32 = 2.0;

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
    if execute(file, "INSERT OR IGNORE INTO collections (name, uid) VALUES (?, ?)", [name, &uid])?
        > 0
    {
        // Its text is terms with spaces between, and `ascii` splits at nothing else that is in them.
        file.execute_batch(&format!(
            "CREATE VIRTUAL TABLE words_{} USING fts5(title, body, content = '', contentless_delete = 1, tokenize = 'ascii')",
            file.last_insert_rowid()
        ))?;
    }
    collections(file, Some(name))?.pop().ok_or_else(|| no_collection(name))
}

/// A version, with the title's and the body's terms of each passage.
pub struct Indexed(Version, Vec<[String; 2]>);

impl Indexed {
    pub fn new(version: Version) -> Self {
        let path = Path::new(&version.source);
        let name = [path.parent().and_then(Path::file_name), path.file_stem()]
            .map(|it| it.unwrap_or_default().to_string_lossy())
            .join(" ");
        let terms = |passage: &Passage| {
            [&format!("{name} {}", passage.heading), &passage.text]
                .map(|text| harness_terms::indexed(text).join(" "))
        };
        let terms = version.passages.iter().map(terms).collect();
        Self(version, terms)
    }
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
        Ok(self.file.execute_batch(&format!("DROP TABLE words_{}", self.id))?)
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

    /// Gives the ids of the passages that went. One that stays is not indexed again.
    pub fn put(&self, Indexed(version, terms): &Indexed) -> Result<Vec<u64>> {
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
        let index = format!("INSERT INTO words_{id} (rowid, title, body) VALUES (?, ?, ?)");
        for (Passage { id: key, page, line, heading, text, .. }, [title, body]) in
            version.passages.iter().zip(terms)
        {
            if let Some(row) = old.remove(&(*key as i64)) {
                execute(
                    file,
                    "UPDATE passages SET page = ?, line = ? WHERE id = ?",
                    params![page, line, row],
                )?;
                continue;
            }
            let row = params![id, *key as i64, document, page, line, heading, text];
            execute(file, "INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)?;
            execute(file, &index, params![file.last_insert_rowid(), title, body])?;
        }
        let mut gone = Vec::from_iter(old);
        // Out of order, each would make FTS5 write a segment.
        gone.sort_unstable_by_key(|(_, row)| *row);
        for (_, row) in &gone {
            execute(file, "DELETE FROM passages WHERE id = ?", [row])?;
            execute(file, &format!("DELETE FROM words_{id} WHERE rowid = ?"), [row])?;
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
        Ok(gone.into_iter().map(|(key, _)| key as u64).collect())
    }

    pub fn get(&self, ids: &[u64]) -> Result<Vec<Passage>> {
        let sql = "SELECT source, text, heading, page, line FROM passages p JOIN documents d ON d.id = p.document
            WHERE p.collection = ? AND key = ?";
        let mut found = Vec::new();
        for id in ids {
            found.extend(rows(self.file, sql, [self.id, *id as i64], |row| {
                let passage =
                    Passage::new(*id, text(row, 0)?, text(row, 1)?).heading(text(row, 2)?);
                Ok(passage.page(row.get::<_, u32>(3)?).line(row.get::<_, u32>(4)?))
            })?);
        }
        Ok(found)
    }

    pub fn search(&self, query: &str, limit: usize) -> Result<Vec<Match>> {
        // A term has only letters and digits, so in quotes it is no syntax.
        let quoted =
            Vec::from_iter(harness_terms::sought(query).iter().map(|term| format!("\"{term}\"")));
        if quoted.is_empty() {
            return Ok(Vec::new());
        }
        let words = format!("words_{}", self.id);
        let sql = format!(
            "SELECT key, score FROM (
                SELECT rowid AS row, -bm25({words}, {TITLE_WEIGHT}, 1) AS score FROM {words} WHERE {words} MATCH ?
                ORDER BY score DESC LIMIT ?
            ) JOIN passages ON id = row ORDER BY score DESC, id"
        );
        let asked = params![quoted.join(" OR "), limit.min(i64::MAX as usize) as i64];
        rows(self.file, &sql, asked, |row| Ok(Match::new(number(row, 0)?, row.get::<_, f32>(1)?)))
    }
}

fn text(row: &Row, at: usize) -> rusqlite::Result<String> {
    row.get(at)
}

fn number(row: &Row, at: usize) -> rusqlite::Result<u64> {
    Ok(row.get::<_, i64>(at)? as u64)
}
