//! Which version of each file the model has seen, so that it never overwrites another.

use std::collections::HashMap;

use harness_sdk::prelude::*;
use harness_seams::fs::Chunk;
use harness_seams::scope::ScopeExt;
use harness_seams::session::events::ToolFinished;
use harness_seams::session::{Event, EventData, History, Read, Session};
use harness_seams::tools::{Output, Status};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::tools::{edit, read, write};

/// Beyond this many, a session is forgotten. Its log restores it.
const MAX_SESSIONS: usize = 1024;

/// Versions by session and real path.
#[derive(Default)]
pub struct Ledger(Mutex<HashMap<String, Seen>>);

#[derive(Default)]
struct Seen {
    /// From this process's calls, which may not be logged yet.
    live: HashMap<String, String>,
    /// From the log, up to `seq`.
    logged: HashMap<String, String>,
    seq: u64,
    /// The history's revision when these were last known to hold.
    revision: u64,
}

#[derive(Deserialize)]
struct Sighting {
    path: String,
    version: String,
}

impl Ledger {
    /// A result that shows the model this version. Its details carry that into the log.
    pub fn record(&self, cx: &Context, text: String, path: &str, version: &str) -> Output {
        if let Ok(session) = cx.scope().session() {
            self.seen(session).live.insert(path.into(), version.into());
        }
        Output::new(text).details(json!({ "path": path, "version": version }))
    }

    /// Fails unless `file`, which the model calls `path`, is as the model last saw it.
    pub async fn require_seen(&self, cx: &Context, path: &str, file: &Chunk) -> Result<()> {
        let scope = cx.scope();
        let session = scope.session()?;
        self.follow_rewind(cx, session).await;
        if self.seen(session).live.get(&file.path) == Some(&file.version) {
            return Ok(());
        }
        self.catch_up(cx, session).await?;
        let seen = self.seen(session);
        let problem = match seen.logged.get(&file.path).or(seen.live.get(&file.path)) {
            Some(version) if *version == file.version => return Ok(()),
            Some(_) => "has changed since you last read it",
            None => "exists, and you have not read it in this session",
        };
        Err(Error::new(code::CONFLICT, format!("Nothing changed: `{path}` {problem}"))
            .remedy("read it with `read_file`, then try again"))
    }

    /// The model has not seen what a rewind took back, so then the log is read anew.
    async fn follow_rewind(&self, cx: &Context, session: &str) {
        let Ok(History { revision, .. }) = cx.service::<Session>().history(()).await else {
            return;
        };
        let mut seen = self.seen(session);
        if seen.revision != revision {
            *seen = Seen { revision, ..Seen::default() };
        }
    }

    async fn catch_up(&self, cx: &Context, session: &str) -> Result<()> {
        let request = Read::new().after(self.seen(session).seq).types([ToolFinished::TYPE.into()]);
        let mut batches = match cx.service::<Session>().read(request.standing(true)).await {
            Err(error) if error.is(code::UNAVAILABLE) => return Ok(()),
            batches => batches?,
        };
        while let Some(batch) = batches.try_next().await? {
            for event in batch.iter().filter_map(|line| line.parse::<Event>().ok()) {
                let mut seen = self.seen(session);
                if event.seq > seen.seq {
                    seen.seq = event.seq;
                    seen.logged.extend(sighting(&event).map(|it| (it.path, it.version)));
                }
            }
        }
        Ok(())
    }

    fn seen(&self, session: &str) -> MappedMutexGuard<'_, Seen> {
        MutexGuard::map(self.0.lock(), |sessions| {
            if sessions.len() >= MAX_SESSIONS && !sessions.contains_key(session) {
                sessions.extract_if(|_, _| true).next();
            }
            sessions.entry(session.into()).or_default()
        })
    }
}

fn sighting(event: &Event) -> Option<Sighting> {
    let result: ToolFinished = event.get()?;
    let is_ours = [read::NAME, write::NAME, edit::NAME].contains(&result.name.as_str());
    (is_ours && result.status == Status::Ok).then(|| Sighting::deserialize(result.details).ok())?
}
