//! Opens a file, and brings it to today's version.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use harness_sdk::prelude::*;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::Schema;

const PAUSE: Duration = Duration::from_millis(2);
/// Of that pause: a minute in all.
const MAX_PAUSES: i32 = 30_000;

pub fn open(path: &Path, schema: &Schema) -> Result<Connection> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let mut connection =
        Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI)?;
    // SQLite's own handler backs off so far that a busy writer would starve this one.
    connection.busy_handler(Some(wait))?;
    connection.set_prepared_statement_cache_capacity(64);
    // Changing the journal's mode does not call that handler.
    for pauses in 0.. {
        match connection.execute_batch("PRAGMA journal_mode = WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && wait(pauses) => {}
            done => {
                done?;
                break;
            }
        }
    }
    connection.execute_batch("PRAGMA journal_size_limit = 33554432")?;
    connection.execute_batch(schema.pragmas)?;
    if version(&connection, schema)? < schema.migrations.len() {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have been first.
        for migration in &schema.migrations[version(&transaction, schema)?..] {
            transaction.execute_batch(migration)?;
        }
        transaction.pragma_update(None, "user_version", schema.migrations.len() as u32)?;
        transaction.commit()?;
    }
    Ok(connection)
}

fn wait(pauses: i32) -> bool {
    std::thread::sleep(PAUSE);
    pauses < MAX_PAUSES
}

/// Fails if it is newer than this program.
pub fn version(connection: &Connection, schema: &Schema) -> Result<usize> {
    let found: u32 =
        connection.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))?;
    let known = schema.migrations.len();
    if found as usize > known {
        let cause =
            format!("this store has version {found}, and this harness knows only up to {known}");
        return Err(Error::failed(cause).remedy("upgrade the harness"));
    }
    Ok(found as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "CREATE TABLE notes (text); INSERT INTO notes VALUES ('kept')";

    fn schema(migrations: &'static [&'static str]) -> Schema {
        Schema { name: "test", pragmas: "", migrations }
    }

    fn notes(connection: &Connection) -> String {
        connection.query_row("SELECT group_concat(text) FROM notes", [], |row| row.get(0)).unwrap()
    }

    #[test]
    fn each_migration_runs_once_however_many_open_the_file_together() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/a.sqlite");
        let second = schema(&[FIRST, "UPDATE notes SET text = text || ' and changed'"]);
        for (schema, expected) in [(schema(&[FIRST]), "kept"), (second, "kept and changed")] {
            std::thread::scope(|threads| {
                for _ in 0..8 {
                    threads.spawn(|| assert_eq!(notes(&open(&path, &schema).unwrap()), expected));
                }
            });
        }
        let error = open(&path, &schema(&[FIRST])).unwrap_err();
        assert_eq!(error.message, "this store has version 2, and this harness knows only up to 1");
    }

    #[test]
    fn a_failed_migration_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.sqlite");
        open(&path, &schema(&[FIRST])).unwrap();
        open(&path, &schema(&[FIRST, "DELETE FROM notes", "no such statement"])).unwrap_err();
        assert_eq!(notes(&open(&path, &schema(&[FIRST])).unwrap()), "kept");
    }
}
