//! The turns that run in this process. A turn belongs to the server, and not to the request that began it.

mod admission;
mod begin;
mod event;
mod live;
mod message;
mod report;
mod run;
mod stream;

use std::collections::HashMap;

use harness_sdk::prelude::*;
use harness_seams::approval::lineage;
use harness_seams::credentials::{Credentials, CredentialsProvider};
use harness_seams::questions::Answerers;
use harness_seams::secrets::{Holder, Known};
use parking_lot::Mutex;

use admission::Admission;
pub use admission::Shut;
pub use begin::{IDEMPOTENCY, Prompt, begin};
pub use event::Line;
pub use live::{Approval, Asked, Live, Waiting};
pub use report::{Report, Status, Turned, word};
pub use run::abandon_waiting;
pub use stream::Position;

use crate::Server;

#[derive(Default)]
pub struct Turns {
    /// By session.
    live: Mutex<HashMap<String, Arc<Live>>>,
    door: admission::Door,
    retries: begin::Locks,
}

impl Turns {
    pub fn get(&self, session: &str) -> Option<Arc<Live>> {
        self.live.lock().get(session).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Live>> {
        self.live.lock().values().cloned().collect()
    }

    /// The turn that a call is part of, perhaps as a subagent's. A label confers nothing, so the identity must fit too.
    pub fn of_call(&self, cx: &Context) -> Option<Arc<Live>> {
        let scope = cx.scope();
        let live = self.get(lineage(&scope).split(' ').next()?)?;
        (live.owner.scope().identity == scope.identity).then_some(live)
    }

    pub async fn until_none(&self) {
        self.door.until(|_| true).await;
    }
}

pub fn stopping() -> Error {
    Error::new(code::UNAVAILABLE, "the server is stopping")
        .retryable()
        .details(json!({ "retry_after_s": 1 }))
}

/// Offers the other plugins what a turn's caller brings: tokens, and someone to ask.
pub fn attend(cx: &Context, server: &Arc<Server>) -> Result<()> {
    let own = server.clone();
    cx.contribute::<Answerers>(&cx.handler(move |cx: Context, question| {
        let live = own.turns.of_call(&cx);
        async move {
            let live =
                live.ok_or_else(|| Error::new(code::UNAVAILABLE, "nobody is there to ask"))?;
            cx.unless_cancelled(live.ask(question)).await
        }
    }))?;
    let own = server.clone();
    cx.contribute::<Known>(&Holder::new(cx.handler(move |cx: Context, ()| {
        let lent =
            own.turns.of_call(&cx).map(|live| live.credentials.lock().values().cloned().collect());
        std::future::ready(Ok(lent.unwrap_or_default()))
    })))?;
    cx.provide::<Credentials>(server.clone())
}

#[async_trait]
impl CredentialsProvider for Server {
    async fn get(&self, cx: Context, key: String) -> Result<Option<Secret>> {
        Ok(self.turns.of_call(&cx).and_then(|live| live.credentials.lock().get(&key).cloned()))
    }
}
