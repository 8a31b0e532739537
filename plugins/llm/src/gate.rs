//! Limits how many of one model's requests run at once.

use std::num::NonZeroU32;

use harness_sdk::prelude::*;
use harness_sdk::tokio::sync::{OwnedSemaphorePermit, Semaphore};
use harness_seams::llm::Event;

#[derive(Clone)]
pub(crate) struct Gate(Option<Arc<Semaphore>>);

/// A place among the running, until it is dropped.
pub(crate) struct Pass(Option<OwnedSemaphorePermit>);

impl Gate {
    pub fn new(limit: Option<NonZeroU32>) -> Self {
        let places = |limit: NonZeroU32| (limit.get() as usize).min(Semaphore::MAX_PERMITS);
        Self(limit.map(|limit| Arc::new(Semaphore::new(places(limit)))))
    }

    /// First come, first served.
    pub async fn enter(&self, cx: &Context) -> Result<Pass> {
        let Some(places) = self.0.clone() else { return Ok(Pass(None)) };
        Ok(Pass(cx.unless_cancelled(places.acquire_owned()).await?.ok()))
    }
}

impl Pass {
    /// Holds the place until the answer ends, even if its reader keeps the stream.
    pub fn through(self, cx: &Context, events: Stream<Event>) -> Stream<Event> {
        let Self(mut permit) = self;
        if permit.is_none() {
            return events;
        }
        cx.stream(events.inspect(move |event| {
            permit.take_if(|_| matches!(event, Ok(Event::Done(_)) | Err(_)));
        }))
    }
}
