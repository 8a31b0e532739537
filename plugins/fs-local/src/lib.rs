//! Files and search on this machine.

mod bars;
mod checkpoint;
mod entries;
mod errors;
mod judge;
mod place;
mod queue;
mod read;
mod search;
mod version;
mod write;

use harness_sdk::prelude::*;
use harness_seams::fs::snapshots::{Capture, Compare, Comparison, Restore, Restored, Snapshot};
use harness_seams::fs::{
    Chunk, FileMatches, Found, Fs, FsProvider, Glob, Grep, Info, List, Listing, Metadata, Read,
    Remove, Removed, Resolve, Resolved, Site, Stat, Survey, Write, Written,
};

plugin! {
    name: "fs-local",
    provides: [Fs],
    start: async |cx: Context, _| cx.provide::<Fs>(Arc::new(Local)),
}

struct Local;

#[async_trait]
impl FsProvider for Local {
    async fn info(&self, _: Context, (): ()) -> Result<Info> {
        Ok(Info::new("local"))
    }

    async fn resolve(&self, cx: Context, request: Resolve) -> Result<Resolved> {
        run(cx, request, judge::resolve).await
    }

    async fn stat(&self, cx: Context, request: Stat) -> Result<Metadata> {
        run(cx, request, entries::stat).await
    }

    async fn read(&self, cx: Context, request: Read) -> Result<Chunk> {
        run(cx, request, read::read).await
    }

    async fn write(&self, cx: Context, request: Write) -> Result<Written> {
        run(cx, request, write::write).await
    }

    async fn remove(&self, cx: Context, request: Remove) -> Result<Removed> {
        run(cx, request, entries::remove).await
    }

    async fn list(&self, cx: Context, request: List) -> Result<Listing> {
        run(cx, request, entries::list).await
    }

    async fn glob(&self, cx: Context, request: Glob) -> Result<Found<String>> {
        run(cx, request, search::glob).await
    }

    async fn grep(&self, cx: Context, request: Grep) -> Result<Found<FileMatches>> {
        run(cx, request, search::grep).await
    }

    async fn site(&self, cx: Context, request: Survey) -> Result<Site> {
        run(cx, request, |cx, survey| harness_site::find(survey, cx.folders())).await
    }

    async fn snapshot(&self, cx: Context, request: Capture) -> Result<Snapshot> {
        run(cx, request, checkpoint::snapshot).await
    }

    async fn compare(&self, cx: Context, request: Compare) -> Result<Comparison> {
        run(cx, request, checkpoint::compare).await
    }

    async fn restore(&self, cx: Context, request: Restore) -> Result<Restored> {
        run(cx, request, checkpoint::restore).await
    }
}

/// Even a small read can stall on a network mount, so every method leaves the host's threads.
async fn run<I, O>(cx: Context, request: I, method: fn(&Context, &I) -> Result<O>) -> Result<O>
where
    I: Send + 'static,
    O: Send + 'static,
{
    let inner = cx.clone();
    cx.blocking(move || {
        if inner.is_cancelled() { Err(Error::cancelled()) } else { method(&inner, &request) }
    })
    .await
}
