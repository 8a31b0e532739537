//! The `memory` service: it reads the store, asks for vectors, and writes back what changed.

use std::cmp::Reverse;
use std::time::Duration;

use harness_sdk::prelude::*;
use harness_sdk::tokio::sync::RwLock;
use harness_seams::memory::{
    Entry, Item, MemoryProvider, MemoryStore, Note, Query, Recalled, Saved, Selection,
};
use harness_seams::models::{Models, Texts};
use harness_seams::scope::{self, SESSION, WORKSPACE, WORLD};
use harness_seams::vectors::pack;

use crate::shelf::{Draft, Incoming};
use crate::{Config, extract, score, secret};

const MAX_TEXT_BYTES: usize = 2000;
const EMBEDDED_AT_ONCE: usize = 32;
/// For a call that someone made on purpose.
pub const PATIENCE: Duration = Duration::from_secs(120);
/// Each failure means that another writer got through.
const MAX_TRIES: u64 = 200;

pub struct Engine {
    pub config: Arc<Config>,
    pub extraction: extract::State,
    /// The plugin's own, which outlasts a turn.
    root: Context,
    /// Each piece of background work holds it for reading.
    busy: Arc<RwLock<()>>,
}

/// The name that items know the scope's workspace by. A subagent's copy counts as the original.
pub fn workspace(scope: &Scope) -> String {
    let here = scope.labels.get(WORKSPACE).cloned().unwrap_or_default();
    let original =
        scope::copied(scope).and_then(|(copy, original)| scope::moved(&here, &copy, &original));
    let folder = original.unwrap_or(here);
    scope.labels.get(WORLD).map_or(folder.clone(), |world| format!("{world}:{folder}"))
}

pub fn now() -> u64 {
    jiff::Timestamp::now().as_millisecond().unsigned_abs()
}

impl Engine {
    pub fn new(root: Context, config: Arc<Config>) -> Self {
        Self { config, extraction: extract::State::default(), root, busy: Arc::default() }
    }

    /// The workspace that something new is kept to, unless it holds everywhere.
    pub fn place(&self, cx: &Context) -> String {
        if self.config.per_workspace { workspace(&cx.scope()) } else { String::new() }
    }

    /// Runs `work` in this scope, whatever becomes of the call that asked.
    pub fn in_background<R>(&self, scope: &Scope, work: impl FnOnce(Context) -> R) -> Result<()>
    where
        R: Future<Output = Result<()>> + Send + 'static,
    {
        let (busy, work) = (self.busy.clone().try_read_owned(), work(self.root.narrow(scope)?));
        self.root.spawn(async move {
            let _busy = busy;
            work.await
        });
        Ok(())
    }

    pub async fn finish(self: Arc<Self>, cx: Context) -> Result<Option<bool>> {
        if self.busy.try_write().is_err() {
            let _ = cx
                .timeout(Duration::from_millis(self.config.exit_wait_ms), self.busy.write())
                .await;
        }
        Ok(None)
    }

    /// The items within reach.
    pub async fn load(&self, cx: &Context) -> Result<Vec<Entry>> {
        let mut entries =
            cx.service::<MemoryStore>().load(Some(workspace(&cx.scope()))).await?.entries;
        entries.retain(|entry| !entry.pending);
        Ok(entries)
    }

    /// Stores what `edit` does. It runs again whenever another writer came between.
    pub async fn change<T>(
        &self,
        cx: &Context,
        all_workspaces: bool,
        edit: impl Fn(&mut Draft) -> Result<T>,
    ) -> Result<T> {
        let (store, mut tries) = (cx.service::<MemoryStore>(), 0);
        loop {
            let shelf = store.load((!all_workspaces).then(|| workspace(&cx.scope()))).await?;
            let mut draft = Draft::new(shelf, self.config.clone());
            let value = edit(&mut draft)?;
            let Some(change) = draft.into_change() else { return Ok(value) };
            match store.commit(change).await {
                Err(error) if error.is(code::CONFLICT) && tries < MAX_TRIES => tries += 1,
                done => return done.map(|()| value),
            }
            cx.sleep(Duration::from_millis(fastrand::u64(0..=tries * 2))).await;
        }
    }

    /// Checks a note, and gives it a vector if that can be had.
    pub async fn prepare(&self, cx: &Context, mut note: Note, session: &str) -> Result<Incoming> {
        let invalid =
            |cause: String| Err(Error::new(code::INVALID, format!("nothing was saved: {cause}")));
        let parts = note.text.split(|it: char| it.is_whitespace() || it.is_control());
        let text = Vec::from_iter(parts.filter(|part| !part.is_empty())).join(" ");
        if text.is_empty() || text.len() > MAX_TEXT_BYTES {
            return invalid(format!(
                "an item must have 1 to {MAX_TEXT_BYTES} bytes, and this has {}",
                text.len()
            ))
            .map_err(|error| error.remedy("save one fact at a time, in a sentence or two"));
        }
        if note.importance.is_some_and(|it| !(0.0..=1.0).contains(&it)) {
            return invalid("its importance must be from 0 to 1".into());
        }
        if secret::is_in(cx, &note.text).await? {
            return invalid("it seems to hold a secret".into())
                .map_err(|error| error.remedy("say where the secret is kept, and not what it is"));
        }
        note.text = text;
        let embedded =
            cx.timeout(PATIENCE, embed(cx, vec![note.text.clone()], false)).await.flatten();
        let embedded = embedded
            .inspect_err(|error| tracing::info!("an item is saved with no vector: {error}"));
        let (model, mut vectors) = embedded.unwrap_or_default();
        Ok(Incoming {
            note,
            workspace: self.place(cx),
            session: session.into(),
            model,
            vector: vectors.pop(),
            time: now(),
            is_confined: false,
        })
    }

    pub async fn store(&self, cx: &Context, note: Note, is_confined: bool) -> Result<Saved> {
        let incoming = self.prepare(cx, note, &cx.label(SESSION).unwrap_or_default()).await?;
        // With the time of each try, so that it is newer than whatever came between.
        self.change(cx, false, |draft| {
            draft.save(&Incoming {
                time: now().max(draft.newest()),
                is_confined,
                ..incoming.clone()
            })
        })
        .await
    }

    /// Those of `entries` that bear on `text`, best first.
    pub async fn rank(
        &self,
        cx: &Context,
        mut entries: Vec<Entry>,
        text: &str,
        wait: Duration,
    ) -> Vec<Recalled> {
        if entries.is_empty() || text.trim().is_empty() {
            return Vec::new();
        }
        let (text, mut query) = (&text[..text.floor_char_boundary(MAX_TEXT_BYTES)], None);
        let embedding = async {
            let (model, mut vectors) = embed(cx, vec![text.into()], true).await?;
            query = vectors.pop().map(|vector| score::Vector { model, vector });
            let Some(query) = &query else { return Ok(()) };
            self.rebuild(cx, &mut entries, query).await
        };
        if let Err(error) = cx.timeout(wait, embedding).await.flatten() {
            tracing::warn!(
                "memory is searched by keyword, since embedding failed: {}",
                error.message
            );
        }
        score::rank(entries, text, query.as_ref(), now())
    }

    /// Each batch is stored, so that a slow model gets through them over several prompts.
    async fn rebuild(
        &self,
        cx: &Context,
        entries: &mut [Entry],
        query: &score::Vector,
    ) -> Result<()> {
        let mut stale =
            Vec::from_iter(entries.iter_mut().filter(|entry| query.comparable(entry).is_none()));
        for batch in stale.chunks_mut(EMBEDDED_AT_ONCE) {
            let (model, vectors) =
                embed(cx, batch.iter().map(|it| it.item.text.clone()).collect(), false).await?;
            for (entry, vector) in batch.iter_mut().zip(vectors) {
                (entry.model, entry.vector) = (model.clone(), Some(vector));
            }
            self.change(cx, false, |draft| {
                for new in &*batch {
                    if let Some(kept) =
                        draft.edit(&new.item.id).filter(|it| it.item.text == new.item.text)
                    {
                        (kept.model, kept.vector) = (new.model.clone(), new.vector.clone());
                    }
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// Counts a use of each, without holding up the caller.
    pub fn count_uses(self: &Arc<Self>, cx: &Context, ids: Vec<String>) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let own = self.clone();
        self.in_background(&cx.scope(), async move |cx| {
            own.change(&cx, false, |draft| {
                for id in &ids {
                    if let Some(Entry { item, .. }) = draft.edit(id) {
                        (item.uses, item.used) = (item.uses.saturating_add(1), now());
                    }
                }
                Ok(())
            })
            .await
        })
    }
}

async fn embed(cx: &Context, texts: Vec<String>, are_queries: bool) -> Result<(String, Vec<Blob>)> {
    let made = cx.service::<Models>().embed(Texts::new(texts).are_queries(are_queries)).await?;
    Ok((made.model, made.vectors.iter().map(|vector| pack(vector)).collect()))
}

fn select<'a>(entries: &'a [Entry], selection: &Selection) -> Result<Vec<&'a Entry>> {
    if let Some(id) =
        selection.ids.iter().flatten().find(|id| !entries.iter().any(|it| it.item.id == **id))
    {
        return Err(crate::shelf::no_item(id));
    }
    let is_selected = |Entry { item, .. }: &&Entry| {
        selection.ids.as_ref().is_none_or(|ids| ids.contains(&item.id))
            && selection.session.as_ref().is_none_or(|session| *session == item.session)
    };
    let mut selected = Vec::from_iter(entries.iter().filter(is_selected));
    selected.sort_by_key(|entry| Reverse(entry.item.updated));
    Ok(selected)
}

fn items(entries: &[&Entry]) -> Vec<Item> {
    entries.iter().filter(|entry| !entry.pending).map(|entry| entry.item.clone()).collect()
}

#[async_trait]
impl MemoryProvider for Engine {
    async fn save(&self, cx: Context, note: Note) -> Result<Saved> {
        self.store(&cx, note, false).await
    }

    async fn search(&self, cx: Context, query: Query) -> Result<Vec<Recalled>> {
        let mut found = self.rank(&cx, self.load(&cx).await?, &query.text, PATIENCE).await;
        found.truncate(query.limit);
        Ok(found)
    }

    async fn list(&self, cx: Context, selection: Selection) -> Result<Vec<Item>> {
        let within = (!selection.all_workspaces).then(|| workspace(&cx.scope()));
        Ok(items(&select(&cx.service::<MemoryStore>().load(within).await?.entries, &selection)?))
    }

    async fn users(&self, cx: Context, (): ()) -> Result<Vec<String>> {
        cx.service::<MemoryStore>().users(()).await
    }

    async fn forget(&self, cx: Context, selection: Selection) -> Result<Vec<Item>> {
        if selection.ids.is_none() {
            self.extraction.halt(&cx.scope()).await;
        }
        let here = workspace(&cx.scope());
        self.change(&cx, true, |draft| {
            let is_within = |entry: &&Entry| {
                selection.all_workspaces || ["", &here].contains(&&*entry.item.workspace)
            };
            let within = Vec::from_iter(draft.entries().iter().filter(is_within).cloned());
            let selected = select(&within, &selection)?;
            let gone = items(&selected);
            // A turn that is still to be read would bring it back.
            let sources = draft.entries().iter().filter(|it| {
                it.pending && gone.iter().any(|item| extract::may_tell(&it.item, item))
            });
            draft.remove(&Vec::from_iter(
                selected.into_iter().chain(sources).map(|it| it.item.id.clone()),
            ));
            Ok(gone)
        })
        .await
    }
}
