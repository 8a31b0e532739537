//! Keeps a knowledge base's text in a SQLite file for each tenant, and searches it by BM25.

mod index;
mod segment;
mod stored;

use harness_sdk::prelude::*;
use harness_seams::passages::{
    Collection, Document, Keywords, Lookup, Passage, Passages, PassagesProvider, Replacement,
    Selection, no_collection,
};
use harness_seams::vectors::Match;
use harness_sqlite::{Config, Databases, Schema};

use crate::stored::Stored;

static SCHEMA: Schema = Schema {
    name: "passages",
    pragmas: "PRAGMA synchronous = NORMAL; PRAGMA mmap_size = 2147418112",
    migrations: &["
        CREATE TABLE collections (
            id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, uid TEXT NOT NULL,
            documents INTEGER NOT NULL DEFAULT 0, passages INTEGER NOT NULL DEFAULT 0,
            model TEXT NOT NULL DEFAULT '', dimensions INTEGER NOT NULL DEFAULT 0
        ) STRICT;
        CREATE TABLE documents (
            id INTEGER PRIMARY KEY, collection INTEGER NOT NULL, source TEXT NOT NULL, digest TEXT NOT NULL,
            passages INTEGER NOT NULL, UNIQUE (collection, source)
        ) STRICT;
        CREATE TABLE passages (
            id INTEGER PRIMARY KEY, collection INTEGER NOT NULL, key INTEGER NOT NULL, document INTEGER NOT NULL,
            page INTEGER NOT NULL, line INTEGER NOT NULL, heading TEXT NOT NULL, text TEXT NOT NULL,
            UNIQUE (collection, key)
        ) STRICT;
        CREATE INDEX passages_by_document ON passages (document, key);
        CREATE TABLE segments (id INTEGER PRIMARY KEY AUTOINCREMENT, collection INTEGER NOT NULL, members BLOB NOT NULL) STRICT;
        CREATE INDEX segments_by_collection ON segments (collection);
        CREATE TABLE postings (segment INTEGER NOT NULL, term TEXT NOT NULL, list BLOB NOT NULL, UNIQUE (segment, term)) STRICT;
    ", "ALTER TABLE passages ADD COLUMN position INTEGER NOT NULL DEFAULT 0;"],
};

plugin! {
    name: "passages-sqlite",
    config: Config,
    provides: [Passages],
    declarative: true,
    start: async |cx: Context, config| {
        let files = Databases::new(&SCHEMA, config);
        let vacancy = files.vacancy(&cx, "collections", json!([]));
        cx.provide_store::<Passages>(Arc::new(Store(files)), vacancy)
    },
}

struct Store(Databases);

impl Store {
    async fn read<T: Send + 'static>(
        &self,
        cx: &Context,
        name: String,
        work: impl FnOnce(Stored) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let absent = no_collection(&name);
        self.0
            .of_tenant(cx)?
            .read(move |file| work(Stored::find(file, &name)?))
            .await?
            .ok_or(absent)
    }

    async fn write<T: Send + 'static>(
        &self,
        cx: &Context,
        name: String,
        work: impl FnOnce(Stored) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.of_tenant(cx)?.write(move |file| work(Stored::find(file, &name)?)).await
    }
}

#[async_trait]
impl PassagesProvider for Store {
    async fn collections(&self, cx: Context, (): ()) -> Result<Vec<Collection>> {
        Ok(self
            .0
            .of_tenant(&cx)?
            .read(|file| stored::collections(file, None))
            .await?
            .unwrap_or_default())
    }

    async fn create(&self, cx: Context, name: String) -> Result<Collection> {
        self.0.of_tenant(&cx)?.write(move |file| stored::create(file, &name)).await
    }

    async fn mark(&self, cx: Context, collection: Collection) -> Result<()> {
        self.write(&cx, collection.name.clone(), move |stored| stored.mark(&collection)).await
    }

    async fn delete(&self, cx: Context, name: String) -> Result<()> {
        self.0.of_tenant(&cx)?.erase(move |file| Stored::find(file, &name)?.delete()).await
    }

    async fn documents(&self, cx: Context, asked: Selection) -> Result<Vec<Document>> {
        self.read(&cx, asked.collection, |stored| stored.documents(asked.sources)).await
    }

    async fn ids(&self, cx: Context, asked: Selection) -> Result<Vec<u64>> {
        self.read(&cx, asked.collection, |stored| stored.ids(asked.sources)).await
    }

    async fn put(&self, cx: Context, asked: Replacement) -> Result<Vec<u64>> {
        // Before the lock is taken, so that another writer can go on meanwhile.
        let (segment, versions) =
            cx.blocking(|| Ok((stored::indexed(&asked.versions), asked.versions))).await?;
        self.write(&cx, asked.collection, move |stored| stored.put(&versions, &segment)).await
    }

    async fn get(&self, cx: Context, asked: Lookup) -> Result<Vec<Passage>> {
        self.read(&cx, asked.collection, move |stored| stored.get(&asked.ids)).await
    }

    async fn search(&self, cx: Context, asked: Keywords) -> Result<Vec<Match>> {
        self.read(&cx, asked.collection, move |stored| stored.search(&asked.text, asked.limit))
            .await
    }
}
