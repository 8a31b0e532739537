//! A child session, for the plugins that start one. A plain library.

mod apart;
mod progress;

use futures::future::join;
use harness_sdk::prelude::*;
use harness_seams::agent::{Outcome, TurnStatus};
use harness_seams::child::{ChildEnded, ChildStarted, below};
use harness_seams::scope::ScopeExt;
use harness_seams::session::{Append, EventData, NewEvent, Open, Opened, Read, Session};

pub use apart::apart;

/// A child's session, open for one task.
pub struct Nest {
    parent: Context,
    opened: Opened,
}

impl Nest {
    /// Begins a session below that of `parent`, or reopens the one that `open` names.
    pub async fn open(parent: &Context, open: Open) -> Result<Self> {
        let open = open.caller(parent.scope().session()?);
        Ok(Self { parent: parent.clone(), opened: parent.service::<Session>().open(open).await? })
    }

    /// What the parent is to log of it. `id` and `name` are as in that event.
    pub fn announcement(&self, id: &str, name: &str) -> Result<ChildStarted> {
        let started = ChildStarted::new(id, &self.opened.id, self.parent.scope().session()?, name);
        Ok(started.after(self.opened.seq))
    }

    /// Runs `work` as the child's writer, shows its progress under the parent's call, and closes
    /// the session.
    pub async fn run<R: Future<Output = Result<Outcome>>>(
        self,
        started: &ChildStarted,
        work: impl FnOnce(Context) -> R,
    ) -> Result<Outcome> {
        let child = self.parent.narrow(&below(&self.parent.scope(), &self.opened)?)?;
        let (_closing, parent) = (Closing(child.clone()), self.parent.service::<Session>());
        parent.append(Append::new([NewEvent::of(started)?]).sync(true)).await?;
        let events = child.service::<Session>().subscribe(progress::wanted(started.after)).await?;
        let working = work(child.clone());
        let working = async { (working.await, child.service::<Session>().close(()).await) };
        let ((outcome, closed), ()) =
            join(working, progress::show(&parent, &started.call, events)).await;
        let status = outcome.as_ref().map_or(TurnStatus::Error, |outcome| outcome.status);
        parent.log(&ChildEnded::new(&started.session, status)).await?;
        closed.and(outcome)
    }
}

/// Closes a session whose task was dropped. If it is closed already, that does nothing.
pub struct Closing(pub Context);

impl Drop for Closing {
    fn drop(&mut self) {
        let session = self.0.service::<Session>();
        self.0.spawn(async move { session.close(()).await.or(Ok(())) });
    }
}

/// The tasks that the session of `cx` has given its children, oldest first.
pub async fn children(cx: &Context) -> Result<Vec<ChildStarted>> {
    let types = [ChildStarted::TYPE.to_owned()];
    let events = cx.service::<Session>().events(Read::new().types(types)).await?;
    Ok(events.iter().filter_map(|event| event.get()).collect())
}
