//! The `knowledge` service. Every collection that a call names is held to its scope here.

use harness_sdk::prelude::*;
use harness_seams::knowledge::{Added, Found, KnowledgeProvider, Mending, Search, Upload};
use harness_seams::passages::{
    Collection, Document, Passages, Replacement, Selection, Version, no_collection,
};
use harness_seams::scope::{COLLECTIONS, ScopeExt, check_name};
use harness_seams::vectors::{Removal, Vectors};

use crate::{Config, embed, ingest, search};

pub struct Base(pub Arc<Config>);

pub async fn reachable(cx: &Context) -> Result<Vec<Collection>> {
    let mut all = cx.service::<Passages>().collections(()).await?;
    all.retain(|collection| cx.scope().admits(COLLECTIONS, &collection.name));
    Ok(all)
}

fn pick(all: &[Collection], name: &str) -> Result<Collection> {
    all.iter().find(|it| it.name == name).cloned().ok_or_else(|| {
        no_collection(name).remedy(match all {
            [] => "make one with `harness knowledge add`".into(),
            _ => format!("these are there: {}", names(all)),
        })
    })
}

pub fn names(all: &[Collection]) -> String {
    Vec::from_iter(all.iter().take(30).map(|it| it.name.as_str())).join(", ")
}

async fn find(cx: &Context, name: &str) -> Result<Collection> {
    pick(&reachable(cx).await?, name)
}

#[async_trait]
impl KnowledgeProvider for Base {
    async fn collections(&self, cx: Context, (): ()) -> Result<Vec<Collection>> {
        reachable(&cx).await
    }

    async fn documents(&self, cx: Context, selection: Selection) -> Result<Vec<Document>> {
        find(&cx, &selection.collection).await?;
        cx.service::<Passages>().documents(selection).await
    }

    async fn add(&self, cx: Context, upload: Upload) -> Result<Added> {
        check_name("collection", &upload.collection)?;
        if !cx.scope().admits(COLLECTIONS, &upload.collection) {
            return Err(no_collection(&upload.collection));
        }
        ingest::add(&cx, &self.0, upload).await
    }

    async fn mend(&self, cx: Context, mending: Mending) -> Result<u64> {
        embed::mend(
            &cx,
            find(&cx, &mending.collection).await?,
            mending.probe,
            mending.progress.as_ref(),
        )
        .await
    }

    async fn remove(&self, cx: Context, selection: Selection) -> Result<u64> {
        let (collection, passages) =
            (find(&cx, &selection.collection).await?, cx.service::<Passages>());
        let (set, vectors) = (embed::marked_set(&collection), cx.service::<Vectors>());
        if selection.sources.is_none() {
            // First, since afterwards nothing would know of them.
            if let Some(set) = set {
                vectors.clear(set).await?;
            }
            return passages.delete(collection.name).await.map(|()| collection.documents);
        }
        let found = passages.documents(selection).await?;
        let emptied = Vec::from_iter(found.iter().map(|it| Version::new(&it.source, "", [])));
        let gone = passages.put(Replacement::new(collection.name, emptied)).await?;
        if let Some(set) = set {
            vectors.remove(Removal::new(set, gone)).await?;
        }
        Ok(found.len() as u64)
    }

    async fn search(&self, cx: Context, mut asked: Search) -> Result<Found> {
        let mut within = reachable(&cx).await?;
        asked.collections.sort();
        asked.collections.dedup();
        if !asked.collections.is_empty() {
            within =
                asked.collections.iter().map(|name| pick(&within, name)).collect::<Result<_>>()?;
        }
        search::run(&cx, &self.0, &within, &asked).await
    }
}
