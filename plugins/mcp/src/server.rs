//! One server: how it stands, and starting and stopping it.

mod run;

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use harness_mcp_contract::auth::{Account, NEEDS_LOGIN};
use harness_mcp_contract::client::{Endpoint, Request};
use harness_mcp_contract::server::{Server as Settings, Variables};
use harness_mcp_contract::{Standing, State};
use harness_sdk::Canceller;
use harness_sdk::prelude::*;
use harness_sdk::tokio::sync::watch;
use harness_seams::scope::WORLD;
use parking_lot::Mutex;

use crate::cache::{Entry, Failure};
use crate::catalog::Catalog;
use crate::config::Config;
use crate::secrets::Secrets;
use crate::text;

/// The pause before a start, by how many times in a row the server has failed.
const BACKOFF_MS: [u64; 10] = [0, 0, 250, 500, 1000, 2000, 4000, 8000, 16_000, 30_000];
/// A longer pause is not waited for: until it is over the server counts as down.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// How long a turn waits for the list that a server has just said has changed.
const RELISTING: Duration = Duration::from_millis(500);
const LOG_LINES: usize = 200;
const MOST_WARNED: usize = 4096;

pub struct Server {
    pub name: String,
    pub settings: Settings,
    pub config: Arc<Config>,
    /// Its command or address, without secrets.
    shown: String,
    target: Result<Target>,
    /// The plugin's own, narrowed to where the server belongs.
    cx: Context,
    life: watch::Sender<Life>,
    log: Mutex<VecDeque<String>>,
    /// Each session, with what it has been told.
    warned: Mutex<HashSet<(String, &'static str)>>,
}

struct Target {
    endpoint: Endpoint,
    secrets: Secrets,
    cache: Entry,
}

#[derive(Default)]
struct Life {
    phase: Phase,
    /// Counts the starts. What an earlier one has to say is ignored.
    run: u64,
    canceller: Option<Canceller>,
    catalog: Option<Arc<Catalog>>,
    failure: Option<Failure>,
    /// Failures since it last did well.
    strikes: usize,
    first_started: Option<Instant>,
    /// When it said that a list had changed, if that is not yet read.
    stale_since: Option<Instant>,
}

#[derive(Default)]
enum Phase {
    #[default]
    Idle,
    Starting,
    Ready(Link),
    Down {
        until: Instant,
    },
    /// For good.
    Stopped,
}

/// One start's connection.
#[derive(Clone)]
pub struct Link {
    pub request: Handler<Request, Value>,
    run: u64,
}

impl Server {
    /// It reads the cache, and starts nothing.
    pub fn new(
        cx: Context,
        config: Arc<Config>,
        name: &str,
        settings: Settings,
        variables: Variables,
    ) -> Arc<Self> {
        let (scope, shown) = (cx.scope(), text::line(&settings.shown(), 1000));
        let target = settings.endpoint(name, &scope, variables).map(|endpoint| {
            let world = scope.labels.get(WORLD).filter(|_| settings.sandbox);
            let cache = Entry::new(&cx, &json!([name, endpoint, world, scope.identity]));
            Target { secrets: Secrets::of(&endpoint, &shown), endpoint, cache }
        });
        let mut life = Life::default();
        if let Some(target) = target.as_ref().ok().filter(|_| settings.enabled) {
            let known = target.cache.read();
            let catalog = known.listing.and_then(|it| Catalog::new(name, &settings, it, None).ok());
            (life.catalog, life.failure) = (catalog.map(Arc::new), known.failure);
        }
        let (name, (log, warned)) = (name.into(), Default::default());
        let life = watch::Sender::new(life);
        Arc::new(Self { name, settings, config, shown, target, cx, life, log, warned })
    }

    /// Starts it, unless it runs, can't, or has failed too often just now.
    pub fn start(self: &Arc<Self>) {
        if self.target.is_err() || !self.settings.enabled {
            return;
        }
        let Ok((cx, canceller)) = self.cx.cancellable() else { return };
        let mut begun = None;
        self.life.send_if_modified(|life| {
            let pause = match life.phase {
                Phase::Idle => Duration::ZERO,
                Phase::Down { until } if left(until) <= LONGEST_WAIT => left(until),
                _ => return false,
            };
            life.first_started.get_or_insert_with(Instant::now);
            (life.phase, life.canceller) = (Phase::Starting, Some(canceller));
            life.run += 1;
            begun = Some((life.run, pause));
            true
        });
        if let Some((run, pause)) = begun {
            self.cx.spawn(run::live(self.clone(), cx, run, pause));
        }
    }

    /// Starts it afresh, whatever has happened.
    pub fn restart(self: &Arc<Self>) {
        self.end(|life| {
            life.strikes = 0;
            Some(Phase::Idle)
        });
        self.start();
    }

    /// Ends it for good.
    pub fn stop(&self) {
        self.end(|_| Some(Phase::Stopped));
    }

    /// Gives up a connection that would not take a request.
    pub fn abandon(&self, link: &Link, error: &Error) {
        self.end(|life| {
            life.is_in(link.run).then(|| {
                life.failure = Some(Failure::now(self.scrub(error), true));
                life.strike()
            })
        });
    }

    /// Makes `error` its last, and keeps the connection.
    pub fn remember(&self, error: &Error) {
        self.life.send_modify(|life| life.failure = Some(Failure::now(self.scrub(error), true)));
    }

    /// Ends the present start, if `next` gives the phase to follow it.
    fn end(&self, next: impl FnOnce(&mut Life) -> Option<Phase>) {
        let mut canceller = None;
        self.life.send_if_modified(|life| {
            let is_stopped = matches!(life.phase, Phase::Stopped);
            let Some(phase) = (!is_stopped).then(|| next(life)).flatten() else { return false };
            (life.phase, life.stale_since) = (phase, None);
            canceller = life.canceller.take();
            true
        });
        canceller.inspect(Canceller::cancel);
    }

    /// It has answered a request, so it is in no crash loop.
    pub fn did_well(&self) {
        let mut has_recovered = false;
        self.life.send_if_modified(|life| {
            has_recovered = std::mem::take(&mut life.strikes) > 0;
            false
        });
        if has_recovered {
            self.warned.lock().clear();
        }
    }

    /// Resolves when it is not starting.
    pub async fn settled(&self) {
        self.until(|life| !matches!(life.phase, Phase::Starting)).await;
    }

    /// Resolves when a turn has waited long enough for its tools: at once if they are known.
    pub async fn known(&self, cx: &Context) {
        let is_cold = self.catalog().is_none();
        let deadline = match is_cold {
            true => self.life.borrow().first_started.map(|since| since + self.config.wait()),
            false => self.life.borrow().stale_since.map(|since| since + RELISTING),
        };
        let is_known = |life: &Life| match is_cold {
            true => !matches!(life.phase, Phase::Starting),
            false => life.stale_since.is_none(),
        };
        if let Some(left) = deadline.map(left).filter(|left| !left.is_zero()) {
            let _ = cx.timeout(left, self.until(is_known)).await;
        }
    }

    async fn until(&self, is_so: impl Fn(&Life) -> bool) {
        let _ = self.life.subscribe().wait_for(is_so).await;
    }

    /// Its connection, once it has started.
    pub async fn link(self: &Arc<Self>) -> Result<Link> {
        // A second try, for one that died between being ready and this look.
        for _ in 0..2 {
            self.start();
            self.settled().await;
            let life = self.life.borrow();
            match &life.phase {
                Phase::Ready(link) => return Ok(link.clone()),
                Phase::Starting => {}
                _ => break,
            }
        }
        let stopped = || Error::new(code::UNAVAILABLE, "it is turned off");
        let error = self.standing().error.unwrap_or_else(stopped);
        Err(error.context(format_args!("the MCP server `{}` is not running", self.name)))
    }

    pub fn catalog(&self) -> Option<Arc<Catalog>> {
        self.life.borrow().catalog.clone()
    }

    pub fn state(&self) -> State {
        let life = self.life.borrow();
        let needs_login = life.failure.as_ref().is_some_and(|it| it.error.is(NEEDS_LOGIN));
        match life.phase {
            _ if !self.settings.enabled => State::Disabled,
            _ if self.target.is_err() => State::Failed,
            Phase::Stopped => State::Disabled,
            Phase::Idle => State::Idle,
            Phase::Starting => State::Starting,
            Phase::Ready(_) => State::Ready,
            Phase::Down { .. } if needs_login => State::NeedsLogin,
            Phase::Down { .. } => State::Failed,
        }
    }

    pub fn standing(&self) -> Standing {
        let mut standing = Standing::new(&self.name, self.state(), &self.shown);
        if let Some(listing) = self.catalog().map(|catalog| catalog.listing.clone()) {
            standing = standing.revision(&listing.revision);
            (standing.tools, standing.prompts) = (listing.tools.len(), listing.prompts.len());
        }
        if let Some(failure) = self.failure() {
            standing = standing.error_time(failure.time().to_string()).error(failure.error);
        }
        if let Some(error) = self.target.as_ref().err().filter(|_| self.settings.enabled) {
            standing.error = Some(error.clone());
        }
        standing.account(self.account()).note(self.notes().join("; "))
    }

    /// What was left out of its lists, and of its config.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.catalog().map(|it| it.notes(&self.settings)).unwrap_or_default();
        notes.extend(Some(text::line(&self.settings.note(), 300)).filter(|note| !note.is_empty()));
        // It may be waiting for the person, as for a sign-in of its own.
        let last = self.log.lock().back().cloned().filter(|_| self.state() == State::Starting);
        notes.extend(last.map(|line| format!("it last said: {line}")));
        notes
    }

    /// Whether it has failed in this run, and not done well since.
    pub fn has_failed(&self) -> bool {
        self.life.borrow().strikes > 0
    }

    pub fn failure(&self) -> Option<Failure> {
        self.life.borrow().failure.clone()
    }

    pub fn account(&self) -> Option<Account> {
        match &self.target.as_ref().ok()?.endpoint {
            Endpoint::Http(address) => address.account.clone(),
            _ => None,
        }
    }

    pub fn scrub(&self, error: &Error) -> Error {
        self.target.as_ref().map_or_else(|_| error.clone(), |it| it.secrets.scrub(error))
    }

    pub fn credentials(&self) -> &[Secret] {
        self.target.as_ref().map_or(&[], |target| &target.secrets.credentials)
    }

    pub fn note(&self, line: &str) {
        let Ok(target) = &self.target else { return };
        let line = text::line(&target.secrets.mask(line), 500);
        tracing::debug!("the MCP server `{}`: {line}", self.name);
        let mut log = self.log.lock();
        if log.len() == LOG_LINES {
            log.pop_front();
        }
        log.push_back(line);
    }

    pub fn log(&self) -> Vec<String> {
        self.log.lock().iter().cloned().collect()
    }

    /// True the first time that `session` is to get this warning.
    pub fn is_news(&self, session: &str, warning: &'static str) -> bool {
        let mut warned = self.warned.lock();
        if warned.len() > MOST_WARNED {
            warned.clear();
        }
        warned.insert((session.into(), warning))
    }

    pub fn timeout(&self) -> Duration {
        self.settings.timeout().unwrap_or(Duration::from_secs(self.config.timeout_s))
    }

    fn startup_timeout(&self) -> Duration {
        self.settings
            .startup_timeout()
            .unwrap_or(Duration::from_secs(self.config.startup_timeout_s))
    }
}

impl Life {
    fn is_in(&self, run: u64) -> bool {
        self.run == run && matches!(self.phase, Phase::Starting | Phase::Ready(_))
    }

    /// Counts a failure, and gives the phase that follows it.
    fn strike(&mut self) -> Phase {
        self.strikes = (self.strikes + 1).min(BACKOFF_MS.len() - 1);
        Phase::Down { until: Instant::now() + Duration::from_millis(BACKOFF_MS[self.strikes]) }
    }
}

fn left(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}
