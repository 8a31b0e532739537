//! A turn that is under way.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{self, Poll};

use futures::future::{BoxFuture, Shared};
use futures::stream::BoxStream;
use futures::{FutureExt, stream};
use harness_sdk::Canceller;
use harness_sdk::prelude::*;
use harness_seams::agent::{self, Agent, Outcome};
use harness_seams::session::{self as log, Read, Session as Log};
use tokio::sync::{OwnedMutexGuard, OwnedRwLockReadGuard};

use crate::event::Reader;
use crate::{Event, Harness, Input, Session, approvals};

/// The outcome, and the sequence number of the turn's last event.
type Ending = Shared<BoxFuture<'static, (Result<Outcome>, u64)>>;

/// A stream of a turn's [`Event`]s. The turn runs whether or not they are read, and dropping this
/// cancels it.
#[must_use = "dropping a turn cancels it"]
pub struct Turn<'a> {
    events: BoxStream<'static, Event>,
    ending: Ending,
    canceller: Canceller,
    session: PhantomData<&'a mut Session>,
}

impl Turn<'_> {
    /// `seq` is that of the session's last event. `held` keeps other turns of the session, and
    /// reloads, off until this has ended.
    pub(crate) async fn begin(
        harness: &Harness,
        cx: &Context,
        input: Input,
        seq: u64,
        held: (OwnedMutexGuard<()>, OwnedRwLockReadGuard<()>),
    ) -> Result<Self> {
        let session = cx.service::<Log>();
        let lines = session.subscribe(Read::new().after(seq)).await?;
        let mut desk = approvals::attend(cx, harness.0.approver.clone()).await;
        let (cx, canceller) = cx.cancellable()?;
        // A task of its own, so that a dropped turn still ends its commands and its log.
        let running = harness.0.tokio.spawn(async move {
            let outcome = cx.service::<Agent>().run(agent::Turn::new().input([input.0])).await;
            desk.shutdown().await;
            let last = session.history(()).await.map_or(0, |history| history.seq);
            drop(held);
            (outcome, last)
        });
        let ending = running.map(|ended| ended.unwrap_or_else(|error| (Err(error.into()), 0)));
        let ending = ending.boxed().shared();
        let feed = Feed { lines, seq, ending: ending.clone(), reader: Reader::default() };
        let batches = stream::unfold(feed, async |mut feed| Some((feed.next().await?, feed)));
        let events = batches.flat_map(stream::iter).fuse().boxed();
        Ok(Self { events, ending, canceller, session: PhantomData })
    }

    /// Stops the turn from anywhere. It then ends as cancelled, and the session can go on.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Waits for the turn's end, and passes over any events that are unread.
    pub async fn outcome(mut self) -> Result<Outcome> {
        self.events = stream::empty().boxed();
        self.ending.clone().await.0
    }
}

impl futures::Stream for Turn<'_> {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Option<Event>> {
        self.events.poll_next_unpin(task)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.ending.peek().is_none() {
            self.canceller.cancel();
        }
    }
}

struct Feed {
    lines: Stream<Blobs>,
    /// The last logged event that was read.
    seq: u64,
    ending: Ending,
    reader: Reader,
}

impl Feed {
    async fn next(&mut self) -> Option<Vec<Event>> {
        let is_over = async {
            if self.ending.clone().await.1 > self.seq {
                std::future::pending::<()>().await;
            }
        };
        let lines = tokio::select! {
            biased;
            lines = self.lines.next() => lines?,
            () = is_over => return None,
        };
        let lines =
            lines.inspect_err(|error| tracing::warn!("events are missing: {error}")).ok()?;
        let mut events = Vec::new();
        for event in lines.iter().filter_map(|line| line.parse::<log::Event>().ok()) {
            self.seq = self.seq.max(event.seq);
            self.reader.read(event, &mut events);
        }
        Some(events)
    }
}
