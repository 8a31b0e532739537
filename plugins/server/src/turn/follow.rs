//! Follows a turn to its end, with or without a client.

use std::collections::HashMap;
use std::time::Instant;

use futures::future::OptionFuture;
use harness_sdk::prelude::*;
use harness_seams::agent::{Outcome, TurnStatus};
use harness_seams::scope::SESSION;
use harness_seams::session::events::{
    AssistantDelta, StepStart, ToolFinished, TurnStart, UsageRecorded, UserMessage,
};
use harness_seams::session::{EventData, Read, Session};
use harness_seams::turns::{Running, Turns};
use tokio::sync::watch;

use super::live::Partial;
use super::report::tallied;
use super::{Line, Live, retry, word};
use crate::Server;
use crate::call::{Call, Owner};

#[derive(Default)]
pub struct Followed {
    /// By the turn's id.
    all: watch::Sender<HashMap<String, Arc<Live>>>,
    pub retries: retry::Locks,
}

impl Followed {
    /// Those that would end with this process.
    fn here(&self) -> Vec<Arc<Live>> {
        self.all.borrow().values().filter(|live| !live.is_remote).cloned().collect()
    }

    pub async fn until_none_is_here(&self) {
        let _ = self.all.subscribe().wait_for(|all| all.values().all(|live| live.is_remote)).await;
    }

    pub async fn cancel_those_here(&self) {
        for live in self.here() {
            let _ = live.cx.service::<Turns>().cancel(()).await;
        }
    }
}

/// Those that the caller may see.
pub async fn running(call: &Call) -> Result<Vec<Running>> {
    let mut all = call.as_viewer()?.service::<Turns>().list(()).await?;
    all.retain(|running| call.sees(&Owner::of(running)));
    Ok(all)
}

/// The session's turn, whoever it belongs to.
pub async fn find(server: &Arc<Server>, session: &str) -> Result<Option<Arc<Live>>> {
    let within = server.within(Scope::default().label(SESSION, session))?;
    let Some(running) = within.service::<Turns>().list(()).await?.pop() else { return Ok(None) };
    if let Some(live) = server.turns.all.borrow().get(&running.id).cloned() {
        live.update(&running);
        return Ok(Some(live));
    }
    let follower = Follower::new(server, &running)?;
    let live = follower.live.clone();
    server.cx.spawn(async move {
        let (cx, id) = (&follower.live.cx, follower.live.id.clone());
        let (events, views) =
            (subscribe(cx, follower.live.after).await?, cx.service::<Turns>().watch(id).await?);
        follower.until_its_end(events, views).await
    });
    Ok(Some(live))
}

fn wanted(after: u64) -> Read {
    let more = [AssistantDelta::TYPE, StepStart::TYPE, ToolFinished::TYPE, UserMessage::TYPE];
    Read::new().after(after).types(tallied(&more))
}

pub async fn subscribe(cx: &Context, after: u64) -> Result<Stream<Blobs>> {
    cx.service::<Session>().subscribe(wanted(after).lasting(true)).await
}

pub struct Follower {
    server: Arc<Server>,
    pub live: Arc<Live>,
    /// Only the server that began a turn counts it.
    pub began: Option<Instant>,
    /// Where its `Idempotency-Key` is stored.
    pub record: Option<Vec<String>>,
    /// The last logged event that it has had.
    seen: u64,
}

impl Follower {
    pub fn new(server: &Arc<Server>, running: &Running) -> Result<Self> {
        let live = Live::new(
            server.within(Owner::of(running).scope().label(SESSION, &running.session))?,
            running,
        );
        server.turns.all.send_modify(|all| drop(all.insert(live.id.clone(), live.clone())));
        Ok(Self { server: server.clone(), live, began: None, record: None, seen: running.after })
    }

    pub async fn until_its_end(
        mut self,
        events: Stream<Blobs>,
        views: Stream<Running>,
    ) -> Result<()> {
        let (server, live) = (self.server.clone(), self.live.clone());
        let outcome = tokio::select! {
            outcome = self.follow(events, views) => outcome?,
            never = cancel_if_unanswerable(&server, &live) => never,
        };
        if live.tally.lock().ending.is_none() {
            // A new session whose turn could not begin may have no log.
            let mut rest = live.cx.service::<Session>().read(wanted(self.seen)).await.ok();
            while let Some(Ok(Some(batch))) =
                OptionFuture::from(rest.as_mut().map(|it| it.try_next())).await
            {
                self.take(&batch);
            }
        }
        let Some(Outcome { status, error, .. }) = outcome else { return Ok(()) };
        self.began.inspect(|began| server.metrics.turn(&word(status), began.elapsed()));
        let has_begun = live.tally.lock().mark > 0;
        let records = server.records();
        let forgotten = OptionFuture::from(
            self.record.take().filter(|_| !has_begun).map(|at| records.remove(at)),
        )
        .await;
        live.tally.lock().ending = Some((status, error));
        forgotten.transpose().map(drop)
    }

    async fn follow(
        &mut self,
        events: Stream<Blobs>,
        mut views: Stream<Running>,
    ) -> Result<Option<Outcome>> {
        // What the events fail to give is read at the end.
        let mut events = events.take_while(|batch| std::future::ready(batch.is_ok())).fuse();
        loop {
            tokio::select! {
                biased;
                Some(Ok(batch)) = events.next() => self.take(&batch),
                view = views.try_next() => match view? {
                    Some(running) if running.outcome.is_none() => self.live.update(&running),
                    last => return Ok(last.and_then(|running| running.outcome)),
                },
            }
        }
    }

    fn take(&mut self, batch: &Blobs) {
        let (mut tally, metrics) =
            (self.live.tally.lock(), self.began.map(|_| &self.server.metrics));
        for line in Line::all(batch) {
            // What follows is the next turn's.
            if tally.ending.is_some() {
                return;
            }
            self.seen = self.seen.max(line.seq);
            tally.add(&line);
            if line.is::<TurnStart>() {
                self.live.state.send_modify(|state| state.has_begun = true);
            }
            if let Some((metrics, finished)) = metrics.zip(line.get::<ToolFinished>()) {
                metrics.tool_call(&word(finished.status));
            } else if let Some((metrics, recorded)) =
                metrics.filter(|_| self.live.is_remote).zip(line.get::<UsageRecorded>())
            {
                metrics.spent(recorded.request);
            } else if let Some(delta) =
                line.get::<AssistantDelta>().filter(|delta| !delta.reasoning)
            {
                self.live.partial.send_modify(|partial| {
                    if delta.offset == 0 {
                        *partial = Partial { mark: tally.mark, after: self.seen, text: delta.text };
                    } else if (partial.mark, partial.text.len()) == (tally.mark, delta.offset) {
                        partial.text += &delta.text;
                    }
                });
            }
        }
    }
}

/// Nobody can answer a turn whose server has stopped listening. This never returns.
async fn cancel_if_unanswerable<T>(server: &Server, live: &Live) -> T {
    if !live.is_remote {
        server.draining().await;
        live.until(|state| !state.waiting.is_empty()).await;
        let _ = live.cx.service::<Turns>().cancel(()).await;
    }
    std::future::pending().await
}

/// However it ends, its clients are told.
impl Drop for Follower {
    fn drop(&mut self) {
        self.server.turns.all.send_modify(|all| {
            all.retain(|id, live| *id != self.live.id || !Arc::ptr_eq(live, &self.live))
        });
        self.live.tally.lock().ending.get_or_insert((TurnStatus::Interrupted, None));
        self.live
            .state
            .send_modify(|state| (state.waiting, state.has_ended) = (Default::default(), true));
    }
}
