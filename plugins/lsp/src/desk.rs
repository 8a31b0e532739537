//! The files that are open in one server, kept in step with the disk.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use futures::future::{join_all, try_join_all};
use harness_sdk::prelude::*;

use crate::link::{Link, State};
use crate::problems::{self, Problem, Problems};
use crate::server::Server;
use crate::{probe, text, tsserver};

const MAX_OPEN: usize = 16;
const CREATED: u8 = 1;
const CHANGED: u8 = 2;
const DELETED: u8 = 3;
/// How long a publication is waited for. Some servers send none if it would be like the last.
const FIRST_PUBLICATION: Duration = Duration::from_secs(10);
const LATER_PUBLICATION: Duration = Duration::from_secs(1);
/// A server that names no version may publish in stages. It counts as done after such a pause.
const PAUSE: Duration = Duration::from_millis(300);
const SHORT_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSES: usize = 20;

/// What each file held before an edit, or `None` if it is new.
pub type Edits = BTreeMap<String, Option<Arc<str>>>;

#[derive(Default)]
pub struct Desk {
    open: BTreeMap<String, Document>,
    /// Grows with every change that the server is told of.
    pub revision: u64,
    last_version: u64,
    /// The files' checksums, and the epoch in which they were taken.
    swept: Option<(u64, HashMap<String, String>)>,
}

struct Document {
    text: Arc<str>,
    version: u64,
    used: Instant,
    is_new: bool,
    /// While a publication is due: the server's serial when this text was sent.
    due_after: Option<u64>,
    /// The last answer, and the revision that it is for.
    pulled: Option<(u64, Vec<Problem>)>,
}

impl Desk {
    /// Gives the server this text for a file.
    pub fn put(&mut self, server: &Server, path: &str, text: Arc<str>) {
        let (uri, link) = (text::uri(path), &server.link);
        let due_after = Some(link.state.borrow().serial);
        self.last_version += 1;
        let (version, used) = (self.last_version, Instant::now());
        match self.open.get_mut(path) {
            Some(open) if open.text == text => {}
            Some(open) => {
                let document = json!({"uri": uri, "version": version});
                let params = json!({"textDocument": document, "contentChanges": [{"text": text}]});
                link.notify("textDocument/didChange", params);
                (open.text, open.version, open.due_after) = (text, version, due_after);
                self.revision += 1;
            }
            None => {
                let language = server.kind.language(path);
                let document =
                    json!({"uri": uri, "languageId": language, "version": version, "text": text});
                link.notify("textDocument/didOpen", json!({"textDocument": document}));
                let open = Document { text, version, used, is_new: true, due_after, pulled: None };
                self.open.insert(path.into(), open);
            }
        }
    }

    /// The same for a file that the agent is at work on. The one that it left longest ago may close.
    pub fn open(&mut self, server: &Server, path: &str, text: Arc<str>) {
        self.put(server, path, text);
        self.open.entry(path.into()).and_modify(|open| open.used = Instant::now());
        let oldest = self.open.iter().min_by_key(|(_, open)| open.used);
        if let Some((path, _)) = oldest.filter(|_| self.open.len() > MAX_OPEN) {
            self.close(server, &path.clone(), CHANGED);
        }
    }

    fn close(&mut self, server: &Server, path: &str, change: u8) {
        self.open.remove(path);
        let params = json!({"textDocument": {"uri": text::uri(path)}});
        server.link.notify("textDocument/didClose", params);
        announce(server, &[(path, change)]);
    }

    /// Brings a file up to date, or closes it if this caller can't read it.
    async fn reread(&mut self, cx: &Context, server: &Server, paths: Vec<String>) -> Result<()> {
        let texts = join_all(paths.iter().map(|path| text::read(cx, path))).await;
        for (path, text) in paths.iter().zip(texts) {
            let revision = self.revision;
            match text {
                Ok(text) => self.put(server, path, text),
                Err(error) if error.is(code::CANCELLED) => return Err(error),
                Err(error) => {
                    self.revision += 1;
                    self.close(
                        server,
                        path,
                        if error.is(code::NOT_FOUND) { DELETED } else { CHANGED },
                    );
                    continue;
                }
            }
            if self.revision != revision {
                let params = json!({"textDocument": {"uri": text::uri(path)}});
                server.link.notify("textDocument/didSave", params);
            }
        }
        Ok(())
    }

    /// Tells the server of all that has changed on disk, but takes `edits` back. Files that are not
    /// open are looked at once in each `epoch`.
    pub async fn refresh(
        &mut self,
        cx: &Context,
        server: &Server,
        epoch: u64,
        edits: &Edits,
    ) -> Result<()> {
        server.touch();
        for (path, before) in edits {
            if let Some(before) = before {
                self.open(server, path, before.clone());
            }
        }
        let others = self.open.keys().filter(|path| !edits.contains_key(*path));
        self.reread(cx, server, others.cloned().collect()).await?;
        self.look_around(server, epoch, edits).await;
        Ok(())
    }

    /// The part of `refresh` that concerns files which are not open.
    pub async fn look_around(&mut self, server: &Server, epoch: u64, edits: &Edits) {
        // A server may ask to be told only after it has loaded, so the first look is always taken.
        let watches_files = server.link.state.borrow().watches_files;
        if self.swept.as_ref().is_none_or(|(swept, _)| *swept != epoch && watches_files) {
            self.sweep(server, epoch, edits).await;
        }
    }

    async fn sweep(&mut self, server: &Server, epoch: u64, edits: &Edits) {
        let now = probe::checksums(&server.cx, &server.kind, &server.root).await;
        let before = self.swept.take().map(|(_, sums)| sums);
        if let (Some(before), Ok(now)) = (&before, &now) {
            let changed = now.iter().filter_map(|(path, sum)| match before.get(path) {
                Some(old) => (old != sum).then_some((path.as_str(), CHANGED)),
                None => Some((path.as_str(), CREATED)),
            });
            let gone = before.keys().filter(|path| !now.contains_key(*path));
            let mut changes = Vec::from_iter(changed.chain(gone.map(|it| (it.as_str(), DELETED))));
            let is_told = |path, change| change == CHANGED && self.open.contains_key(path);
            changes.retain(|&(path, change)| !is_told(path, change) && !edits.contains_key(path));
            if !changes.is_empty() {
                announce(server, &changes);
                self.revision += 1;
                // Servers take such news in their own time, and say nothing when they have.
                server.cx.sleep(PAUSE).await;
            }
        }
        self.swept = Some((epoch, now.ok().or(before).unwrap_or_default()));
    }

    /// Makes again the edits that `refresh` took back.
    pub async fn apply(&mut self, cx: &Context, server: &Server, edits: &Edits) -> Result<()> {
        for (path, _) in edits.iter().filter(|(_, before)| before.is_none()) {
            if let Ok(text) = text::read(cx, path).await {
                announce(server, &[(path, CREATED)]);
                if let Some((_, sums)) = &mut self.swept {
                    sums.entry(path.clone()).or_default();
                }
                self.open(server, path, text);
                self.revision += 1;
            }
        }
        let open = edits.keys().filter(|path| self.open.contains_key(*path));
        self.reread(cx, server, open.cloned().collect()).await
    }

    /// Waits until the server has caught up, and gives the problems of every open file.
    pub async fn diagnose(&mut self, server: &Server, patience: Duration) -> Result<Problems> {
        let link = &server.link;
        link.until_loaded().await?;
        if !link.state.borrow().is_pulled {
            self.await_publications(server, patience).await?;
        }
        if link.state.borrow().is_pulled {
            let revision = self.revision;
            let is_old = |open: &Document| open.pulled.as_ref().is_none_or(|it| it.0 != revision);
            let old = self.open.iter_mut().filter(|(_, open)| is_old(open));
            try_join_all(old.map(|(path, open)| async move {
                open.pulled = Some((revision, pull(link, &text::uri(path)).await?));
                Ok::<_, Error>(())
            }))
            .await?;
        }
        link.state.send_modify(|state| state.is_warm = true);
        Ok(self.problems(server))
    }

    async fn await_publications(&mut self, server: &Server, patience: Duration) -> Result<()> {
        let link = &server.link;
        let due = Vec::from_iter(self.open.iter().filter(|(_, open)| open.due_after.is_some()));
        if due.is_empty() {
            return Ok(());
        }
        let has_come = |state: &State, path: &String, open: &Document| {
            state.published.get(path).is_some_and(|it| match it.version {
                Some(version) => version == open.version,
                None => Some(it.serial) > open.due_after,
            })
        };
        let is_done = |state: &State| {
            state.is_pulled || due.iter().all(|(path, open)| has_come(state, path, open))
        };
        let has_versions = || link.state.borrow().publishes_versions;
        let is_first = due.iter().any(|(_, open)| open.is_new);
        let limit = if is_first { FIRST_PUBLICATION } else { LATER_PUBLICATION };
        if !link.until(limit.min(patience), is_done).await? && has_versions() {
            link.until(patience, is_done).await?;
        }
        let pause = if has_versions() { SHORT_PAUSE } else { PAUSE };
        for _ in 0..MAX_PAUSES {
            link.until_loaded().await?;
            let serial = link.state.borrow().serial;
            let has_news = link.until(pause, |it| it.is_pulled || it.serial != serial).await?;
            if !has_news || link.state.borrow().is_pulled {
                break;
            }
        }
        self.open.values_mut().for_each(|open| (open.due_after, open.is_new) = (None, false));
        Ok(())
    }

    /// What the server has said so far of the open files.
    pub fn problems(&self, server: &Server) -> Problems {
        let state = server.link.state.borrow();
        let files = self.open.iter().map(|(path, open)| {
            let pulled = open.pulled.iter().flat_map(|(_, problems)| problems);
            let mut all = Vec::from_iter(pulled.cloned());
            let pushed = state.published.get(path);
            let pushed =
                pushed.filter(|it| it.version.is_none_or(|version| version == open.version));
            let pushed = pushed.iter().flat_map(|it| &it.problems).filter(|it| !all.contains(it));
            all.extend(Vec::from_iter(pushed.cloned()));
            all.retain(|it| !it.is_unresolved || state.ailment.is_none());
            let lines = Vec::from_iter(open.text.lines().take_while(|_| !all.is_empty()));
            for problem in &mut all {
                problem.place_on(lines.get(problem.line).unwrap_or(&""));
            }
            (path.clone(), all)
        });
        files.collect()
    }
}

async fn pull(link: &Link, uri: &str) -> Result<Vec<Problem>> {
    if link.state.borrow().has_tsserver {
        return tsserver::problems(link, uri).await;
    }
    let report = link.request("textDocument/diagnostic", json!({"textDocument": {"uri": uri}}));
    Ok(problems::parse(&report.await?["items"]))
}

fn announce(server: &Server, changes: &[(&str, u8)]) {
    let changes = changes.iter().map(|(path, kind)| json!({"uri": text::uri(path), "type": kind}));
    let params = json!({"changes": Value::from_iter(changes)});
    server.link.notify("workspace/didChangeWatchedFiles", params);
}
