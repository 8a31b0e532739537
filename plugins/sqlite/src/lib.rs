//! What the embedded stores share: a file for each tenant, migrations, and transactions that several
//! processes can take turns at. A plain library.

mod open;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Weak;

use harness_sdk::prelude::*;
use harness_sdk::protocol::Vacancy;
use harness_sdk::tokio::sync::Semaphore;
use harness_seams::scope::ScopeExt;
use parking_lot::Mutex;
pub use rusqlite;
use rusqlite::{Connection, Transaction, TransactionBehavior};

const MAX_IDLE: usize = 16;
const MAX_READERS: usize = 4;

/// Where the files are.
#[derive(Deserialize, JsonSchema)]
pub struct Config {
    /// The folder for this store alone, on a local disk. Default: one in the data folder.
    folder: Option<PathBuf>,
}

/// One store's tables.
pub struct Schema {
    /// The default folder's name.
    pub name: &'static str,
    /// Run on each new connection.
    pub pragmas: &'static str,
    /// Each makes the next version. Once released, they are only added to.
    pub migrations: &'static [&'static str],
}

/// One store's files. Cheap to clone.
#[derive(Clone)]
pub struct Databases(Arc<Shared>);

struct Shared {
    schema: &'static Schema,
    config: Arc<Config>,
    /// Oldest first.
    idle: Mutex<Vec<(PathBuf, Connection)>>,
    /// For each file's readers, and its writers. A thousand calls wait here, and not with a thread and a connection each.
    queues: Mutex<HashMap<(PathBuf, bool), Weak<Semaphore>>>,
}

/// One of them, for one call.
pub struct Database {
    shared: Arc<Shared>,
    cx: Context,
    path: PathBuf,
}

impl Databases {
    /// It touches no file yet.
    pub fn new(schema: &'static Schema, config: Arc<Config>) -> Self {
        Self(Arc::new(Shared { schema, config, idle: Mutex::default(), queues: Mutex::default() }))
    }

    /// That of the scope's tenant. No query in it can reach another's.
    pub fn of_tenant(&self, cx: &Context) -> Result<Database> {
        Ok(match cx.scope().tenant()? {
            "" => self.named(cx, "default"),
            tenant => self.named(
                cx,
                &format!("tenant-{:.32}", blake3::hash(tenant.as_bytes()).to_hex().as_str()),
            ),
        })
    }

    /// One for all tenants.
    pub fn named(&self, cx: &Context, name: &str) -> Database {
        let path = self.folder(cx).join(format!("{name}.sqlite"));
        Database { shared: self.0.clone(), cx: cx.clone(), path }
    }

    /// Says that until something is written, `method` gives `answer`.
    pub fn vacancy(&self, cx: &Context, method: &str, answer: Value) -> Vacancy {
        Vacancy::new(self.folder(cx)).answers([(method.to_owned(), answer)])
    }

    fn folder(&self, cx: &Context) -> PathBuf {
        let usual = || cx.folders().data.join(self.0.schema.name);
        self.0.config.folder.clone().unwrap_or_else(usual)
    }
}

impl Database {
    /// Runs `work` on the file as it is at one moment. `None` if nothing was ever written.
    pub async fn read<T: Send + 'static>(
        self,
        work: impl FnOnce(&Transaction) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        match self.path.try_exists() {
            Ok(false) => Ok(None),
            _ => self.run(TransactionBehavior::Deferred, work).await.map(Some),
        }
    }

    /// Runs `work` as the only writer. If it fails, nothing changes.
    pub async fn write<T: Send + 'static>(
        self,
        work: impl FnOnce(&Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(TransactionBehavior::Immediate, work).await
    }

    /// The same, and then leaves nothing of what was deleted in the file or its log. For a store that does
    /// not overwrite as it deletes, that means writing the whole file anew.
    pub async fn erase<T: Send + 'static>(
        self,
        work: impl FnOnce(&Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.with(true, |connection, schema| {
            let value = transact(connection, schema, TransactionBehavior::Immediate, work)?;
            if !connection.pragma_query_value(None, "secure_delete", |row| row.get::<_, bool>(0))? {
                connection.execute_batch("VACUUM")?;
            }
            connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
            Ok(value)
        })
        .await
    }

    async fn run<T: Send + 'static>(
        self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.with(!matches!(behavior, TransactionBehavior::Deferred), move |connection, schema| {
            transact(connection, schema, behavior, work)
        })
        .await
    }

    async fn with<T: Send + 'static>(
        self,
        writes: bool,
        work: impl FnOnce(&mut Connection, &Schema) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Self { shared, cx, path } = self;
        let turn = shared.queue(&path, writes).acquire_owned().await?;
        cx.blocking(move || {
            let _turn = turn;
            let done = shared.take(&path).and_then(|mut connection| {
                let done = work(&mut connection, shared.schema);
                shared.keep(&path, connection);
                done
            });
            done.map_err(|error| placed(error, &path))
        })
        .await
    }
}

impl Shared {
    fn queue(&self, path: &Path, writes: bool) -> Arc<Semaphore> {
        let mut queues = self.queues.lock();
        if queues.len() == queues.capacity() {
            queues.retain(|_, queue| queue.strong_count() > 0);
        }
        let known = queues.entry((path.into(), writes)).or_default();
        let queue = known
            .upgrade()
            .unwrap_or_else(|| Arc::new(Semaphore::new(if writes { 1 } else { MAX_READERS })));
        *known = Arc::downgrade(&queue);
        queue
    }

    fn take(&self, path: &Path) -> Result<Connection> {
        let mut idle = self.idle.lock();
        let kept = idle.iter().rposition(|(own, _)| own == path).map(|at| idle.remove(at).1);
        drop(idle);
        kept.map_or_else(|| open::open(path, self.schema), Ok)
    }

    fn keep(&self, path: &Path, connection: Connection) {
        let mut idle = self.idle.lock();
        idle.push((path.into(), connection));
        // Closed once the lock is free, since closing may write.
        let _oldest = (idle.len() > MAX_IDLE).then(|| idle.remove(0));
        drop(idle);
    }
}

fn transact<T>(
    connection: &mut Connection,
    schema: &Schema,
    behavior: TransactionBehavior,
    work: impl FnOnce(&Transaction) -> Result<T>,
) -> Result<T> {
    let transaction = connection.transaction_with_behavior(behavior)?;
    // A newer program may have migrated it while this one ran.
    open::version(&transaction, schema)?;
    let value = work(&transaction)?;
    transaction.commit()?;
    Ok(value)
}

/// An error of the caller's own making says nothing of the file.
fn placed(error: Error, path: &Path) -> Error {
    let has = |part| error.message.contains(part);
    let remedy = match () {
        () if !error.is(code::FAILED) => return error,
        () if error.remedy.is_some() => return error.at(path.display()),
        () if has("malformed") || has("not a database") => {
            "restore the file from a backup, or move it away to begin anew"
        }
        () if has("locked") => {
            "another process has been writing for a minute: try again when it has ended"
        }
        () => "check that its folder can be written, and that its disk has room",
    };
    error.at(path.display()).remedy(remedy)
}

/// Runs a cached statement, and gives what `read` makes of each row.
pub fn rows<T>(
    transaction: &Transaction,
    sql: &str,
    parameters: impl rusqlite::Params,
    read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    Ok(transaction.prepare_cached(sql)?.query_map(parameters, read)?.collect::<Result<_, _>>()?)
}

/// Runs a cached statement, and gives the number of rows that it changed.
pub fn execute(
    transaction: &Transaction,
    sql: &str,
    parameters: impl rusqlite::Params,
) -> Result<usize> {
    Ok(transaction.prepare_cached(sql)?.execute(parameters)?)
}
