//! One session's edits in one language, and the errors of theirs that it has yet to hear of.

use std::sync::Weak;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures::channel::oneshot;
use harness_sdk::prelude::*;
use parking_lot::Mutex;

use crate::desk::Edits;
use crate::pool::Pool;
use crate::problems::{self, Problems};
use crate::server::Server;

/// Starting is put off this long, so that it takes nothing from the step, or from a short run.
pub const HEAD_START: Duration = Duration::from_millis(200);
/// More files than this at once are not checked: they could not all be open.
const MAX_EDITS: usize = 16;

pub struct Watch {
    queue: Mutex<Queue>,
    /// Held while a check runs.
    tracks: tokio::sync::Mutex<Vec<Track>>,
}

struct Queue {
    /// Outlives the call, and has the scope of the last edit, which has the rules' bars.
    cx: Context,
    edits: Edits,
    is_due: bool,
    is_running: bool,
}

/// What the session knows of one server's errors.
struct Track {
    server: Weak<Server>,
    /// The desk's revision and the server's serial at the last check.
    revision: u64,
    serial: u64,
    seen: Problems,
    untold: Problems,
}

/// Answered when a check is done. It is dropped as soon as that is known to take long.
type Waiter = Option<oneshot::Sender<()>>;

impl Watch {
    pub fn new(cx: Context) -> Self {
        let queue = Queue { cx, edits: Edits::new(), is_due: false, is_running: false };
        Self { queue: Mutex::new(queue), tracks: Default::default() }
    }

    pub fn add(&self, cx: Context, path: String, before: Option<Arc<str>>) {
        let mut queue = self.queue.lock();
        queue.cx = cx;
        if queue.edits.len() < MAX_EDITS {
            queue.edits.entry(path).or_insert(before);
        }
    }

    /// Whether there may be something to tell, with no check under way.
    pub fn has_news(&self) -> bool {
        let has_news = |track: &Track| {
            let serial = track.server.upgrade().map(|server| server.link.state.borrow().serial);
            problems::count(&track.untold) > 0 || serial.is_some_and(|it| it != track.serial)
        };
        self.tracks.try_lock().is_ok_and(|tracks| tracks.iter().any(has_news))
    }

    /// Whether it can be forgotten.
    pub fn is_over(&self) -> bool {
        let is_gone = |track: &Track| track.server.upgrade().is_none_or(|it| !it.is_running());
        let queue = self.queue.lock();
        let is_idle = !queue.is_running && queue.edits.is_empty();
        is_idle && self.tracks.try_lock().is_ok_and(|tracks| tracks.iter().all(is_gone))
    }

    /// Checks against the files as they are now, and takes the new errors if that is quick.
    /// Otherwise they are kept for a later call.
    pub async fn report(self: &Arc<Self>, cx: &Context, pool: &Arc<Pool>) -> Problems {
        let (waiter, done) = oneshot::channel();
        let was_running = {
            let mut queue = self.queue.lock();
            queue.is_due = true;
            std::mem::replace(&mut queue.is_running, true)
        };
        let mut report = Problems::new();
        if was_running {
            return report;
        }
        pool.cx.spawn(self.clone().run(pool.clone(), Some(waiter)));
        let waited = cx.unless_cancelled(cx.timeout(pool.config.wait(), done)).await;
        if let (Ok(Ok(Ok(()))), Ok(mut tracks)) = (waited, self.tracks.try_lock()) {
            for track in tracks.iter_mut() {
                problems::add(&mut report, std::mem::take(&mut track.untold));
            }
        }
        report
    }

    async fn run(self: Arc<Self>, pool: Arc<Pool>, mut waiter: Waiter) -> Result<()> {
        let mut tracks = self.tracks.lock().await;
        while let Some((cx, edits)) = self.next_round() {
            for (server, edits) in self.assign(&cx, &pool, &tracks, edits, &mut waiter).await {
                let own = Arc::downgrade(&server);
                let last = tracks.extract_if(.., |track| track.server.ptr_eq(&own)).next();
                match self.check(&cx, &pool, &server, edits, last, &mut waiter).await {
                    Ok(track) => tracks.push(track),
                    Err(error) => tracing::debug!("{} made no check: {error}", server.kind.name),
                }
            }
            tracks.retain(|track| track.server.upgrade().is_some_and(|it| it.is_running()));
        }
        drop(tracks);
        if let Some(waiter) = waiter {
            let _ = waiter.send(());
        }
        Ok(())
    }

    fn next_round(&self) -> Option<(Context, Edits)> {
        let mut queue = self.queue.lock();
        queue.is_running = std::mem::take(&mut queue.is_due);
        queue.is_running.then(|| (queue.cx.clone(), std::mem::take(&mut queue.edits)))
    }

    /// The servers to ask: those of the edits, and those with errors that may be out of date.
    async fn assign(
        &self,
        cx: &Context,
        pool: &Pool,
        tracks: &[Track],
        edits: Edits,
        waiter: &mut Waiter,
    ) -> Vec<(Arc<Server>, Edits)> {
        if pool.place(&cx.scope()).is_ok_and(|place| !place.is_probed()) {
            *waiter = None;
            cx.sleep(HEAD_START).await;
        }
        let owing = tracks.iter().filter(|it| edits.is_empty() || problems::count(&it.untold) > 0);
        let owing = owing.filter_map(|track| track.server.upgrade());
        let mut work = Vec::from_iter(owing.map(|server| (server, Edits::new())));
        for (path, before) in edits {
            let Ok(server) = pool.server(cx, &path, None).await else { continue };
            match work.iter_mut().find(|(other, _)| Arc::ptr_eq(other, &server)) {
                Some((_, edits)) => drop(edits.insert(path, before)),
                None => work.push((server, [(path, before)].into())),
            }
        }
        work
    }

    /// Asks for the errors without the edits and then with them.
    async fn check(
        &self,
        cx: &Context,
        pool: &Pool,
        server: &Arc<Server>,
        edits: Edits,
        last: Option<Track>,
        waiter: &mut Waiter,
    ) -> Result<Track> {
        let is_slow = !edits.is_empty() && server.is_slow.load(Ordering::Relaxed);
        if is_slow || !server.is_ready() {
            *waiter = None;
        }
        server.link.until_loaded().await?;
        let (mut desk, patience) = (server.desk.lock().await, pool.config.timeout());
        let mut untold = Problems::new();
        if let Some(last) = last {
            untold = last.untold;
            // Published since, with nothing else changed: still the last edit's doing.
            if last.revision == desk.revision {
                problems::add(
                    &mut untold,
                    problems::subtract(&errors(desk.problems(server)), &last.seen),
                );
            }
        }
        // Edits that have come since are on disk too, and are no part of what was there before.
        let mut undone = self.queue.lock().edits.clone();
        undone.retain(|path, _| {
            server.kind.language(path).is_some() && crate::text::is_within(path, &server.root)
        });
        undone.extend(edits.clone());
        desk.refresh(cx, server, pool.epoch(), &undone).await?;
        let mut before = errors(desk.diagnose(server, patience).await?);
        let new_files = edits.iter().filter(|(_, before)| before.is_none());
        before.extend(new_files.map(|(path, _)| (path.clone(), Vec::new())));

        let began = Instant::now();
        desk.apply(cx, server, &edits).await?;
        let mut seen = errors(desk.diagnose(server, patience).await?);
        if !edits.is_empty() {
            server.is_slow.store(began.elapsed() > pool.config.wait(), Ordering::Relaxed);
        }
        let untold = problems::subtract(&seen, &problems::without(&before, &untold));
        // One that is missing now may only be late, and would then not be new.
        let missing = problems::subtract(&before, &seen);
        problems::add(&mut seen, missing);
        let (revision, serial) = (desk.revision, server.link.state.borrow().serial);
        Ok(Track { server: Arc::downgrade(server), revision, serial, seen, untold })
    }
}

fn errors(mut problems: Problems) -> Problems {
    problems.values_mut().for_each(|problems| problems.retain(|problem| problem.is_error));
    problems
}
