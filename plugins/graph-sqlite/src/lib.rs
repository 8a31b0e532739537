//! Keeps graph spaces and their bindings in a SQLite file.

mod stored;

use harness_sdk::prelude::*;
use harness_seams::graph::{
    Around, Batch, Binding, Entity, GraphStore, GraphStoreProvider, Ids, Lookup, Relation, Size,
    Space, no_space,
};
use harness_seams::scope::ScopeExt;
use harness_sqlite::rusqlite::Transaction;
use harness_sqlite::{Config, Databases, Schema};

use crate::stored::Stored;

/// One file for all tenants, since they may share a space.
const FILE: &str = "spaces";

static SCHEMA: Schema = Schema {
    name: "graph",
    pragmas: "PRAGMA synchronous = NORMAL",
    migrations: &["
        CREATE TABLE spaces (id INTEGER PRIMARY KEY AUTOINCREMENT, owner TEXT NOT NULL) STRICT;
        CREATE TABLE bindings (
            tenant TEXT, name TEXT, space INTEGER NOT NULL, PRIMARY KEY (tenant, name)
        ) STRICT, WITHOUT ROWID;
        CREATE INDEX bindings_by_space ON bindings (space);
        CREATE TABLE entities (
            space INTEGER, id TEXT, json TEXT NOT NULL, keys TEXT NOT NULL, PRIMARY KEY (space, id)
        ) STRICT;
        CREATE TABLE keys (space INTEGER, key TEXT, entity TEXT, PRIMARY KEY (space, key, entity)) STRICT, WITHOUT ROWID;
        CREATE TABLE relations (
            space INTEGER, source TEXT, type TEXT, target TEXT, form TEXT NOT NULL, json TEXT NOT NULL,
            PRIMARY KEY (space, source, type, target)
        ) STRICT;
        CREATE INDEX relations_by_target ON relations (space, target);
    "],
};

plugin! {
    name: "graph-sqlite",
    config: Config,
    provides: [GraphStore],
    declarative: true,
    start: async |cx: Context, config| {
        let files = Databases::new(&SCHEMA, config);
        let vacancy = files.vacancy(&cx, "spaces", json!([]));
        cx.provide_store::<GraphStore>(Arc::new(Store(files)), vacancy)
    },
}

struct Store(Databases);

impl Store {
    async fn read<T: Send + 'static>(
        &self,
        cx: &Context,
        space: String,
        work: impl FnOnce(Stored) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (tenant, absent) = (cx.scope().tenant()?.to_owned(), no_space(&space));
        self.0
            .named(cx, FILE)
            .read(move |file| work(Stored::find(file, &tenant, &space)?))
            .await?
            .ok_or(absent)
    }

    async fn write(
        &self,
        cx: &Context,
        work: impl FnOnce(&Transaction, &str) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let tenant = cx.scope().tenant()?.to_owned();
        self.0.named(cx, FILE).write(move |file| work(file, &tenant)).await
    }
}

#[async_trait]
impl GraphStoreProvider for Store {
    async fn spaces(&self, cx: Context, (): ()) -> Result<Vec<Space>> {
        let tenant = cx.scope().tenant()?.to_owned();
        Ok(self
            .0
            .named(&cx, FILE)
            .read(move |file| stored::spaces(file, &tenant))
            .await?
            .unwrap_or_default())
    }

    async fn size(&self, cx: Context, space: String) -> Result<Size> {
        self.read(&cx, space, |stored| stored.size()).await
    }

    async fn put(&self, cx: Context, batch: Batch) -> Result<()> {
        self.write(&cx, move |file, tenant| {
            stored::create(file, tenant, &batch.space)?;
            Stored::owned(file, tenant, &batch.space)?.put(&batch)
        })
        .await
    }

    async fn find(&self, cx: Context, asked: Lookup) -> Result<Vec<Entity>> {
        self.read(&cx, asked.space, move |stored| stored.with_keys(&asked.keys, asked.limit)).await
    }

    async fn closest(&self, cx: Context, asked: Lookup) -> Result<Vec<Entity>> {
        self.read(&cx, asked.space, move |stored| stored.closest(&asked.keys, asked.limit)).await
    }

    async fn entities(&self, cx: Context, asked: Ids) -> Result<Vec<Entity>> {
        self.read(&cx, asked.space, move |stored| stored.entities(&asked.ids)).await
    }

    async fn relations(&self, cx: Context, asked: Around) -> Result<Vec<Relation>> {
        self.read(&cx, asked.space.clone(), move |stored| stored.relations(&asked)).await
    }

    async fn bind(&self, cx: Context, binding: Binding) -> Result<()> {
        binding.check(&cx.scope())?;
        self.write(&cx, move |file, tenant| {
            Stored::owned(file, tenant, &binding.space)?.bind(&binding)
        })
        .await
    }

    async fn delete(&self, cx: Context, space: String) -> Result<()> {
        let tenant = cx.scope().tenant()?.to_owned();
        self.0
            .named(&cx, FILE)
            .erase(move |file| Stored::owned(file, &tenant, &space)?.delete())
            .await
    }
}
