//! One start of a server, from connecting to its end.

use std::convert::Infallible;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Either, select};
use harness_mcp_contract::client::{Connection, Endpoint, Event, McpClient};
use harness_sdk::prelude::*;
use harness_sdk::tokio::sync::Notify;

use super::{Life, Link, Phase, Server, Target, left};
use crate::cache::Failure;
use crate::catalog::Catalog;
use crate::listing::{Lister, Listing};

/// A server that ran this long was in no crash loop.
const STEADY: Duration = Duration::from_secs(60);
/// How long its prompts and resources may keep its tools waiting.
const PATIENCE: Duration = Duration::from_secs(1);
/// The pause between two listings. It doubles while the server's lists never stop changing.
const PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(30));

struct Run<'a> {
    server: &'a Arc<Server>,
    target: &'a Target,
    cx: &'a Context,
    id: u64,
    changed: Notify,
}

/// Boxed, since it may start its own successor.
pub fn live(
    server: Arc<Server>,
    cx: Context,
    id: u64,
    pause: Duration,
) -> BoxFuture<'static, Result<()>> {
    async move {
        let target = server.target.as_ref().map_err(Error::clone)?;
        let run = Run { server: &server, target, cx: &cx, id, changed: Notify::new() };
        if !pause.is_zero() {
            cx.unless_cancelled(cx.sleep(pause)).await?;
        }
        let began = Instant::now();
        let Err(error) = cx.unless_cancelled(run.serve()).await?;
        // One that would not start gets its next try when it is next needed.
        if !cx.is_cancelled() && run.fail(&error, began.elapsed() > STEADY).await {
            server.start();
        }
        Ok(())
    }
    .boxed()
}

impl Run<'_> {
    async fn serve(&self) -> Result<Infallible> {
        let deadline = Instant::now() + self.server.startup_timeout();
        let client = self.cx.service::<McpClient>();
        let connection = self.by(deadline, client.connect(self.endpoint())).await?;
        let lister = Lister::new(&connection);
        let Connection { request, events, .. } = connection;
        let listing = self.keep_listed(lister, Link { request, run: self.id }, deadline);
        // The events first, since they know why a listing failed.
        match select(pin!(self.follow(events)), pin!(listing)).await {
            Either::Left((ended, _)) | Either::Right((ended, _)) => ended,
        }
    }

    fn endpoint(&self) -> Endpoint {
        let Endpoint::Stdio(program) = &self.target.endpoint else {
            return self.target.endpoint.clone();
        };
        let server = Arc::downgrade(self.server);
        let log = self.cx.handler(move |_, line: String| {
            server.upgrade().inspect(|server| server.note(&line));
            std::future::ready(Ok(()))
        });
        Endpoint::Stdio(program.clone().log(log))
    }

    async fn by<T>(&self, deadline: Instant, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cx.timeout(left(deadline), work).await.map_err(|_| {
            let seconds = self.server.startup_timeout().as_secs_f64();
            let last = self.server.log().pop().map(|line| format!("\n  | {line}"));
            let last = last.unwrap_or_default();
            Error::new(code::TIMEOUT, format!("it did not answer within {seconds} s{last}"))
                .remedy("if it needs longer, set its `startup_timeout_s`")
        })?
    }

    async fn follow(&self, mut events: Stream<Event>) -> Result<Infallible> {
        while let Some(event) = events.try_next().await? {
            match event {
                Event::Closed { error } => return Err(error),
                Event::Logged { line } => self.server.note(&line),
                // Only whether there are any is kept.
                Event::ResourcesChanged if self.last().has_resources => {}
                Event::ToolsChanged | Event::PromptsChanged | Event::ResourcesChanged => {
                    self.change(|life| {
                        life.stale_since = life.stale_since.or(Some(Instant::now()))
                    });
                    self.changed.notify_one();
                }
                _ => {}
            }
        }
        Err(Error::new(code::UNAVAILABLE, "the connection ended"))
    }

    async fn keep_listed(
        &self,
        lister: Lister,
        link: Link,
        deadline: Instant,
    ) -> Result<Infallible> {
        let (listing, mut is_due) =
            self.by(deadline, lister.list(self.cx, &self.last(), PATIENCE)).await?;
        // Before any call can be made, so that a run which uses a server leaves its cache fresh.
        self.adopt(listing).await?;
        self.change(|life| life.phase = Phase::Ready(link));
        let mut pause = PAUSES.0;
        loop {
            is_due |= self.changed.notified().now_or_never().is_some();
            if std::mem::take(&mut is_due) {
                self.cx.sleep(pause).await;
                pause = PAUSES.1.min(pause * 2);
            } else {
                self.change(|life| life.stale_since = None);
                pause = PAUSES.0;
                self.changed.notified().await;
            }
            let (limit, last) = (self.server.startup_timeout(), self.last());
            match self.cx.timeout(limit * 2, lister.list(self.cx, &last, limit)).await.flatten() {
                Ok((listing, _)) => self.adopt(listing).await?,
                Err(error) => self.server.note(&format!("its last lists were kept: {error}")),
            }
        }
    }

    fn last(&self) -> Arc<Listing> {
        self.server.catalog().map(|catalog| catalog.listing.clone()).unwrap_or_default()
    }

    async fn adopt(&self, listing: Listing) -> Result<()> {
        let Server { name, settings, .. } = &**self.server;
        let (last, mut failure) = (self.server.catalog(), self.server.failure());
        let is_mended = failure.take_if(|failure| !failure.was_running).is_some();
        if !is_mended && last.as_ref().is_some_and(|last| *last.listing == listing) {
            return Ok(());
        }
        let catalog = Catalog::new(name, settings, Arc::new(listing), last.as_deref())?;
        let (listing, kept) = (catalog.listing.clone(), failure.clone());
        self.change(|life| (life.catalog, life.failure) = (Some(Arc::new(catalog)), kept));
        self.target.cache.write(self.cx, Some(listing), failure).await;
        Ok(())
    }

    /// Answers whether it had been running.
    async fn fail(&self, error: &Error, was_steady: bool) -> bool {
        let was_running = matches!(self.server.life.borrow().phase, Phase::Ready(_));
        let failure = Failure::now(self.server.scrub(error), was_running);
        failure.error.message.lines().for_each(|line| self.server.note(line));
        let listing = self.server.catalog().map(|catalog| catalog.listing.clone());
        self.target.cache.write(self.cx, listing, Some(failure.clone())).await;
        self.server.end(|life| {
            life.is_in(self.id).then(|| {
                life.failure = Some(failure);
                if was_running && was_steady {
                    life.strikes = 0;
                }
                life.strike()
            })
        });
        was_running
    }

    fn change(&self, change: impl FnOnce(&mut Life)) {
        self.server
            .life
            .send_if_modified(|life| life.is_in(self.id).then(|| change(life)).is_some());
    }
}
