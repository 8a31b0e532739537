//! Reading a command's events to their end, and storing the output if it won't all be shown.

use futures::channel::mpsc;
use futures::future::{BoxFuture, Either, join, select};
use futures::{FutureExt, SinkExt};
use harness_sdk::prelude::*;
use harness_seams::artifacts::{Artifacts, Store, Stored};
use harness_seams::shell::{Event, Exit};

use crate::capture::Capture;
use crate::excerpt::Excerpt;
use crate::live::Recent;

/// All that is known of a command that has ended.
pub struct Collected {
    pub text: String,
    /// The size of the raw output.
    pub bytes: u64,
    /// What became of the whole output, if `text` is only part of it.
    pub stored: Option<Result<Stored>>,
    pub exit: Result<Exit>,
}

/// Shows the output under the call's `id` meanwhile. Gives up when `overdue` resolves.
pub async fn collect(
    cx: &Context,
    id: &str,
    events: Stream<Event>,
    overdue: BoxFuture<'static, Error>,
) -> Collected {
    let recent = &Recent::default();
    let reader = Reader { events, overdue, capture: Capture::default(), recent, exit: None };
    recent.show(cx, id, read(cx, reader)).await
}

async fn read(cx: &Context, mut reader: Reader<'_>) -> Collected {
    while !reader.capture.overflowed() && reader.next().await.is_some() {}
    let mut stored = None;
    if reader.capture.overflowed() {
        stored = Some(reader.store_and_finish(cx).await);
    }
    let excerpt = Excerpt::of(&reader.capture);
    if excerpt.partial && stored.is_none() {
        stored = Some(reader.store_and_finish(cx).await);
    }
    let unknown = || Err(Error::new(code::UNKNOWN_OUTCOME, "the shell did not say how it ended"));
    let exit = reader.exit.unwrap_or_else(unknown);
    Collected { text: excerpt.text, bytes: reader.capture.total(), stored, exit }
}

struct Reader<'a> {
    events: Stream<Event>,
    overdue: BoxFuture<'static, Error>,
    capture: Capture,
    recent: &'a Recent,
    exit: Option<Result<Exit>>,
}

impl Reader<'_> {
    /// Captures the next piece of output, if there is any more.
    async fn next(&mut self) -> Option<Blob> {
        while self.exit.is_none() {
            // The clock first, or endless output would keep it from running.
            let event = match select(&mut self.overdue, self.events.next()).await {
                Either::Left((overdue, _)) => Err(overdue),
                Either::Right((event, _)) => event?,
            };
            match event {
                Ok(Event::Output { bytes } | Event::Stderr { bytes }) => {
                    self.recent.push(&bytes);
                    self.capture.push(bytes.clone());
                    return Some(bytes);
                }
                Ok(Event::Exit(exit)) => self.exit = Some(Ok(exit)),
                Ok(_) => {}
                Err(error) => self.exit = Some(Err(error)),
            }
        }
        None
    }

    /// Stores what has been captured and all that follows. If the store ends early, at its cap or
    /// with an error, the command goes on.
    async fn store_and_finish(&mut self, cx: &Context) -> Result<Stored> {
        let (mut sender, rest) = mpsc::channel(0);
        let content = futures::stream::iter(self.capture.pieces()).chain(rest).map(Ok);
        let (artifacts, store) =
            (cx.service::<Artifacts>(), Store::new("bash", cx.stream(content)));
        let storing = artifacts.store(store).shared();
        let finished = storing.clone();
        let reading = async move {
            while let Some(bytes) = self.next().await {
                select(finished.clone(), sender.feed(bytes)).await;
            }
        };
        join(storing, reading).await.0
    }
}
