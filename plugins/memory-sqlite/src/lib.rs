//! Keeps memory in a SQLite file for each tenant.

use harness_sdk::prelude::*;
use harness_seams::memory::{Change, Entry, MemoryStore, MemoryStoreProvider, Shelf};
use harness_seams::scope::ScopeExt;
use harness_sqlite::rusqlite::{Transaction, params};
use harness_sqlite::{Config, Databases, Schema, execute, rows};

static SCHEMA: Schema = Schema {
    name: "memory",
    pragmas: "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON",
    migrations: &["
        CREATE TABLE users (hash TEXT PRIMARY KEY, revision INTEGER NOT NULL) STRICT;
        CREATE TABLE entries (
            user TEXT NOT NULL, id TEXT NOT NULL, workspace TEXT NOT NULL, json TEXT NOT NULL, vector BLOB,
            UNIQUE (user, id)
        ) STRICT;
        CREATE INDEX entries_by_workspace ON entries (user, workspace);
    "],
};

plugin! {
    name: "memory-sqlite",
    config: Config,
    provides: [MemoryStore],
    declarative: true,
    start: async |cx: Context, config| {
        let files = Databases::new(&SCHEMA, config);
        let vacancy = files.vacancy(&cx, "load", json!(Shelf::default()));
        cx.provide_store::<MemoryStore>(Arc::new(Store(files)), vacancy)
    },
}

struct Store(Databases);

#[async_trait]
impl MemoryStoreProvider for Store {
    async fn load(&self, cx: Context, workspace: Option<String>) -> Result<Shelf> {
        let user = cx.scope().user()?.to_owned();
        let reading = self.0.of_tenant(&cx)?.read(move |file| {
            let sql = "SELECT json, vector FROM entries WHERE user = ?1 AND (?2 IS NULL OR workspace IN ('', ?2))";
            let found = rows(file, sql, params![user, workspace], |row| row.try_into())?;
            let entries = found.into_iter().map(|(json, vector): (String, Option<Vec<u8>>)| {
                Ok(serde_json::from_str::<Entry>(&json)?.vector(vector.map(Blob::from)))
            });
            Ok(Shelf::new(revision(file, &user)?, entries.collect::<Result<Vec<_>>>()?))
        });
        Ok(reading.await?.unwrap_or_default())
    }

    async fn users(&self, cx: Context, (): ()) -> Result<Vec<String>> {
        cx.scope().whole_tenant()?;
        let sql = "SELECT DISTINCT user FROM entries ORDER BY user";
        let reading = self.0.of_tenant(&cx)?.read(|file| rows(file, sql, [], |row| row.get(0)));
        Ok(reading.await?.unwrap_or_default())
    }

    async fn commit(&self, cx: Context, change: Change) -> Result<()> {
        let (user, database) = (cx.scope().user()?.to_owned(), self.0.of_tenant(&cx)?);
        match change.remove.is_empty() {
            true => database.write(move |file| apply(file, &user, change)).await,
            false => database.erase(move |file| apply(file, &user, change)).await,
        }
    }
}

/// A revision outlasts its user's last entry, and the name must not.
fn hash(user: &str) -> String {
    blake3::hash(user.as_bytes()).to_string()
}

fn revision(file: &Transaction, user: &str) -> Result<u64> {
    let found = rows(file, "SELECT revision FROM users WHERE hash = ?", [hash(user)], |row| {
        row.get::<_, i64>(0)
    })?;
    Ok(found.first().map_or(0, |revision| *revision as u64))
}

fn apply(file: &Transaction, user: &str, change: Change) -> Result<()> {
    if revision(file, user)? != change.revision {
        return Err(change.conflict());
    }
    execute(
        file,
        "INSERT INTO users VALUES (?, 1) ON CONFLICT DO UPDATE SET revision = revision + 1",
        [hash(user)],
    )?;
    for id in &change.remove {
        execute(file, "DELETE FROM entries WHERE user = ? AND id = ?", [user, id])?;
    }
    for mut entry in change.put {
        let (vector, json) = (entry.vector.take(), serde_json::to_string(&entry)?);
        let row = params![user, entry.item.id, entry.item.workspace, json, vector.as_deref()];
        execute(file, "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", row)?;
    }
    Ok(())
}
