//! Commands that outlive their call. Each belongs to one session, and ends with it.

mod job;
pub mod person;
mod screen;
mod start;
pub mod tool;
mod typing;
mod unread;
mod wait;

use std::collections::{BTreeMap, HashMap};
use std::sync::Once;

use futures::future::join_all;
use harness_sdk::prelude::*;
use harness_seams::agent::{PreStep, Step};
use harness_seams::scope::ScopeExt;
use harness_seams::session::{EventData, Read, Session};
use parking_lot::Mutex;

use job::{Job, Stopper};
pub use start::start;

/// How many ended jobs of a session can still be read.
const MOST_ENDED: usize = 16;

/// `job/started`. The log numbers the jobs, so that no later run gives an old id to a new job.
#[derive(Serialize, Deserialize)]
struct JobStarted {
    id: u32,
    /// The call that started it.
    call: String,
}

impl EventData for JobStarted {
    const TYPE: &'static str = "job/started";
}

/// A label alone confers nothing, so the caller's identity is part of it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Owner {
    session: String,
    identity: BTreeMap<String, String>,
}

impl Owner {
    fn of(cx: &Context) -> Result<Self> {
        let scope = cx.scope();
        Ok(Self { session: scope.session()?.into(), identity: scope.identity.clone() })
    }
}

pub struct Jobs {
    /// The plugin's own.
    cx: Context,
    /// Oldest first.
    all: Mutex<HashMap<Owner, Vec<Arc<Job>>>>,
    /// For each running turn, a context that is cancelled when it ends.
    turns: Mutex<HashMap<Owner, Context>>,
    /// A run that starts no job has no listener on its steps.
    listening: Once,
}

impl Jobs {
    pub fn new(cx: &Context) -> Result<Arc<Self>> {
        let (all, turns) = Default::default();
        let jobs = Arc::new(Self { cx: cx.clone(), all, turns, listening: Once::new() });
        let own = jobs.clone();
        cx.on_unload(async move |_| {
            std::mem::take(&mut *own.all.lock()).values().for_each(|jobs| warn(jobs));
            Ok(())
        })?;
        Ok(jobs)
    }

    /// Runs a turn, during which the session's jobs may ask the person for a host.
    pub async fn during<T>(
        &self,
        cx: &Context,
        turn: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        struct Attending<'a>(&'a Jobs, Owner, harness_sdk::Canceller);
        impl Drop for Attending<'_> {
            fn drop(&mut self) {
                self.0.turns.lock().remove(&self.1);
                self.2.cancel();
            }
        }
        let Ok(owner) = Owner::of(cx) else { return turn.await };
        let (signal, canceller) = cx.cancellable()?;
        self.turns.lock().insert(owner.clone(), signal);
        let _attending = Attending(self, owner, canceller);
        turn.await
    }

    fn of(&self, cx: &Context) -> Vec<Arc<Job>> {
        Owner::of(cx).ok().and_then(|it| self.all.lock().get(&it).cloned()).unwrap_or_default()
    }

    fn running(&self, cx: &Context) -> Vec<Arc<Job>> {
        self.of(cx).into_iter().filter(|job| job.is_running()).collect()
    }

    async fn find(&self, cx: &Context, id: u32) -> Result<Arc<Job>> {
        let jobs = self.of(cx);
        if let Some(job) = jobs.iter().find(|job| job.id == id) {
            return Ok(job.clone());
        }
        let cause = match (1..=last_id(cx).await?).contains(&id) {
            true => format!(
                "Job {id} is not running, and its output is gone. Jobs end when the harness exits \
                 or leaves the session."
            ),
            false => format!("There is no job {id} in this session."),
        };
        Err(Error::new(code::NOT_FOUND, cause).remedy(list(&jobs)))
    }

    /// `home` is in the job's scope, and lasts as long as the plugin. `seq` is the log's end.
    fn add(self: &Arc<Self>, home: &Context, job: Arc<Job>, seq: u64) -> Result<()> {
        let owner = Owner::of(home)?;
        let mut all = self.all.lock();
        let jobs = all.entry(owner.clone()).or_default();
        let is_first = jobs.is_empty();
        let excess = jobs.iter().filter(|job| !job.is_running()).count().saturating_sub(MOST_ENDED);
        jobs.extract_if(.., |job| !job.is_running()).take(excess).for_each(drop);
        jobs.push(job);
        drop(all);
        if is_first {
            home.spawn(self.clone().end_with_session(home.clone(), owner, seq));
        }
        let mut listened = Ok(());
        self.listening.call_once(|| listened = self.listen());
        listened
    }

    async fn end_with_session(
        self: Arc<Self>,
        home: Context,
        owner: Owner,
        seq: u64,
    ) -> Result<()> {
        let few = Read::new().after(seq).types([JobStarted::TYPE.to_owned()]);
        let mut events = home.service::<Session>().subscribe(few).await?;
        while events.next().await.is_some() {}
        let jobs = self.all.lock().remove(&owner).unwrap_or_default();
        warn(&jobs);
        stop(&jobs, Stopper::Harness).await;
        Ok(())
    }

    /// Drops the letter of a job whose end the model has read since it was sent.
    fn listen(self: &Arc<Self>) -> Result<()> {
        let own = self.clone();
        let filter = move |cx: Context, mut step: Step, next: Next<PreStep>| {
            let is_just_seen =
                |job: &Arc<Job>| std::mem::take(&mut job.state.lock().is_end_just_seen);
            let seen = own.of(&cx).into_iter().filter(is_just_seen);
            let stale: Vec<String> = seen.map(|job| job.letter()).collect();
            // Only a step that follows a tool's result can do without its message.
            if step.step > 1 {
                step.messages.retain(|it| it.source != cx.row() || !stale.contains(&it.text()));
            }
            next.run(&step)
        };
        self.cx.wrap(0, filter).map(drop)
    }
}

async fn last_id(cx: &Context) -> Result<u32> {
    Ok(cx.service::<Session>().latest_of::<JobStarted>().await?.map_or(0, |(_, job)| job.id))
}

async fn stop(jobs: &[Arc<Job>], stopper: Stopper) {
    join_all(jobs.iter().map(|job| job.stop(stopper))).await;
}

/// A line for each.
fn list(jobs: &[Arc<Job>]) -> String {
    let line = |job: &Arc<Job>| {
        let seconds = job.began.elapsed().as_secs();
        let age = match seconds {
            _ if !job.is_running() => String::new(),
            ..120 => format!(" for {seconds} s"),
            _ => format!(" for {} min", seconds / 60),
        };
        format!("job {}, {}{age}: {}", job.id, job.standing(), job.title())
    };
    let lines: Vec<String> = jobs.iter().map(line).collect();
    if lines.is_empty() { "There are no jobs.".into() } else { lines.join("\n") }
}

fn warn(jobs: &[Arc<Job>]) {
    for job in jobs.iter().filter(|job| job.is_running()) {
        tracing::warn!("job {} was still running, and was stopped: {}", job.id, job.title());
    }
}
