//! What the stores on PostgreSQL share: TLS, a pool and migrations. A plain library.

mod tls;

use std::time::Duration;

pub use deadpool_postgres::Client;
use deadpool_postgres::{Manager, Pool};
use harness_sdk::prelude::*;
use harness_sdk::tokio::sync::OnceCell;
use harness_seams::secrets::{Holder, Known};
pub use tokio_postgres;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Nodes that start together take turns at this advisory lock.
const MIGRATION_LOCK: i64 = 0x0068_6172_6e65_7373;

/// How to reach the server.
#[derive(Deserialize, JsonSchema)]
pub struct Config {
    /// Such as `postgres://harness@db/harness?sslmode=verify-full`.
    url: Secret,
    /// In place of one in the URL.
    password: Option<Secret>,
    /// The most connections. Default: 8.
    #[schemars(range(min = 1))]
    connections: Option<usize>,
}

/// One store's tables.
pub struct Schema {
    /// Its row in `harness_schemas`.
    pub name: &'static str,
    /// Each makes the next version. Once released, they are only added to.
    pub migrations: &'static [&'static str],
}

/// A database. Nothing is sent to it before the first call.
pub struct Database {
    pool: Pool,
    schema: &'static Schema,
    migrated: OnceCell<()>,
    /// For errors.
    place: String,
}

impl Database {
    /// Checks the config, and has its password masked wherever it turns up.
    pub fn new(cx: &Context, config: &Config, schema: &'static Schema) -> Result<Self> {
        let (mut settings, tls) = tls::settings(config.url.expose()).map_err(|error| {
            error
                .recode(code::CONFIG)
                .context("`url` is unfit")
                .remedy("write it as `postgres://USER@HOST:PORT/DATABASE`")
        })?;
        if let Some(password) = &config.password {
            settings.password(password.expose());
        }
        if settings.get_connect_timeout().is_none() {
            settings.connect_timeout(CONNECT_TIMEOUT);
        }
        let password = settings
            .get_password()
            .map(|it| Secret::from(String::from_utf8_lossy(it).into_owned()));
        let values =
            cx.handler(move |_, ()| std::future::ready(Ok(Vec::from_iter(password.clone()))));
        cx.contribute::<Known>(&Holder::new(values))?;
        let place =
            format!("{}, row `{}`", harness_seams::http::shown(config.url.expose()), cx.row());
        let pool = Pool::builder(Manager::new(settings, tls))
            .max_size(config.connections.unwrap_or(8))
            .build()?;
        Ok(Self { pool, schema, migrated: OnceCell::new(), place })
    }

    /// Runs `work` on a connection, once the tables are today's.
    pub async fn with<T, R>(&self, cx: &Context, work: impl FnOnce(Client) -> R) -> Result<T>
    where
        R: Future<Output = Result<T>>,
    {
        let working = async {
            let connecting = cx.timeout(CONNECT_TIMEOUT * 3, self.pool.get()).await;
            let mut client = connecting.and_then(|client| Ok(client?)).map_err(|error| {
                error
                    .context("cannot reach PostgreSQL")
                    .remedy("check that it runs, and the row's `url` and `password`")
                    .retryable()
            })?;
            self.migrated.get_or_try_init(|| migrate(&mut client, self.schema)).await?;
            work(client).await
        };
        let is_ours = |error: &Error| !error.is(code::FAILED) && !error.is(code::TIMEOUT);
        cx.unless_cancelled(working)
            .await?
            .map_err(|error| if is_ours(&error) { error } else { error.at(&self.place) })
    }
}

async fn migrate(client: &mut Client, Schema { name, migrations }: &Schema) -> Result<()> {
    let (sql, known) =
        ("SELECT version FROM harness_schemas WHERE name = $1", migrations.len() as i32);
    // A user who may not create tables can still use those that are there.
    if client.query_one(sql, &[name]).await.is_ok_and(|row| row.try_get(0).ok() == Some(known)) {
        return Ok(());
    }
    let transaction = client.transaction().await?;
    transaction.execute("SELECT pg_advisory_xact_lock($1)", &[&MIGRATION_LOCK]).await?;
    transaction.batch_execute("CREATE TABLE IF NOT EXISTS harness_schemas (name text PRIMARY KEY, version integer NOT NULL)").await?;
    let found: i32 =
        transaction.query_opt(sql, &[name]).await?.map_or(Ok(0), |row| row.try_get(0))?;
    let Some(due) = migrations.get(found as usize..) else {
        let cause = format!(
            "the `{name}` tables have version {found}, and this harness knows only up to {known}"
        );
        return Err(Error::failed(cause).remedy("upgrade the harness"));
    };
    for migration in due {
        transaction.batch_execute(migration).await.map_err(|error| {
            Error::from(error).context(format!("cannot set up the `{name}` tables"))
        })?;
    }
    let sql =
        "INSERT INTO harness_schemas VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET version = $2";
    transaction.execute(sql, &[name, &known]).await?;
    Ok(transaction.commit().await?)
}
