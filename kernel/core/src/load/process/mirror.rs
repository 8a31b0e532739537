//! Keeps a process's registrations in the kernel, also while it is down. A check that it made then
//! fails, and is not skipped; and what others hold of it works again after a restart.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use harness_abi::{Blob, CallContext, Envelope, FfiFuture, Handler, Host, Reply};
use harness_sdk::command::print;
use harness_sdk::protocol::kind;
use harness_sdk::{Error, Result, code};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::life::Life;
use super::messages::{Call, Log, Register, Unregister, host, no_such_method, nothing, read};

/// How long a call waits for a restart that is under way.
const RESTART_WAIT: Duration = Duration::from_secs(10);
/// How long a call that was cut off waits to learn why.
const INQUEST: Duration = Duration::from_secs(5);

/// Whether calls can go through.
#[derive(Clone)]
pub enum Phase {
    /// Soon.
    Starting,
    Up(Arc<Life>),
    /// Not for a while, for this reason.
    Down(Error),
}

pub struct Mirror {
    pub row: String,
    pub phase: watch::Sender<Phase>,
    host: Host,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the id that the kernel knows. The supervisor has 0.
    entries: BTreeMap<u64, Entry>,
    last_id: u64,
    /// Counts processes, so that a dead one's last messages change nothing.
    generation: u64,
    refused: Option<Error>,
}

struct Entry {
    kind: String,
    head: String,
    blobs: Vec<Blob>,
    /// The present process's id for it, and its handlers.
    bound: Option<(u64, Vec<Handler>)>,
}

impl Mirror {
    pub fn new(row: String, host: Host) -> Arc<Self> {
        let phase = watch::Sender::new(Phase::Starting);
        Arc::new(Self { row, phase, host, state: Mutex::default() })
    }

    /// Forgets the last process's handlers, and gives what the next one is to call.
    pub fn begin(self: &Arc<Self>) -> Handler {
        let (this, mut state) = (self.clone(), self.state.lock());
        state.entries.values_mut().for_each(|entry| entry.bound = None);
        (state.generation, state.refused) = (state.generation + 1, None);
        let generation = state.generation;
        Handler::new(move |context, method, request| {
            let served = this.serve(generation, context, method, request);
            served.unwrap_or_else(|error| FfiFuture::new(ready(Error::to_reply(Err(error)))))
        })
    }

    /// After a start: fails if a registration was refused, and drops what was not made again.
    pub fn settle(&self) -> Result<()> {
        self.state.lock().refused.take().map_or(Ok(()), Err)?;
        self.unregister(|entry| entry.bound.is_none());
        Ok(())
    }

    fn serve(
        self: &Arc<Self>,
        generation: u64,
        context: CallContext,
        method: &str,
        mut request: Envelope,
    ) -> Result<FfiFuture<Reply>> {
        if generation != self.state.lock().generation {
            return Err(Error::cancelled());
        }
        match method {
            host::CALL => {
                let Call { target, method, head } = read(method, &request)?;
                request.head = head.get().into();
                return Ok(self.host.call(context, &target, &method, request));
            }
            host::REGISTER => {
                let registered = read(method, &request).and_then(|it| self.register(it, request));
                let note = |error: &Error| {
                    self.state.lock().refused.get_or_insert_with(|| error.clone());
                };
                registered.inspect_err(note)?;
            }
            host::UNREGISTER => {
                let Unregister { id } = read(method, &request)?;
                self.unregister(|entry| entry.bound.as_ref().is_some_and(|it| it.0 == id));
            }
            host::LOG => self.log(&read(method, &request)?),
            host::PRINT => print(&read::<String>(method, &request)?)?,
            _ => return Err(no_such_method(method)),
        }
        Ok(FfiFuture::new(ready(Error::to_reply(Ok(nothing())))))
    }

    fn register(self: &Arc<Self>, wanted: Register, mut what: Envelope) -> Result<()> {
        if wanted.kind == kind::UNDO {
            return Err(Error::new(code::INVALID, "a process can't register an `undo`")
                .remedy("clean up when `stop` is called"));
        }
        let handlers = std::mem::take(&mut what.handlers).into_vec();
        let count = handlers.len();
        let entry = Entry {
            kind: wanted.kind.clone(),
            head: wanted.entry.get().into(),
            blobs: what.blobs.to_vec(),
            bound: Some((wanted.id, handlers)),
        };
        let mut state = self.state.lock();
        if let Some(old) = state.entries.values_mut().find(|old| entry.succeeds(old)) {
            *old = entry;
            return Ok(());
        }
        state.last_id += 1;
        let id = state.last_id;
        state.entries.insert(id, entry);
        drop(state);
        what.head = wanted.entry.get().into();
        what.handlers = (0..count).map(|at| self.proxy(id, at)).collect();
        self.host.register(id, &wanted.kind, what).map_err(|failure| {
            self.state.lock().entries.remove(&id);
            Error::from_failure(failure)
        })
    }

    fn unregister(&self, is_chosen: impl Fn(&Entry) -> bool) {
        let mut state = self.state.lock();
        let gone: Vec<_> = state.entries.extract_if(.., |_, entry| is_chosen(entry)).collect();
        drop(state);
        gone.iter().for_each(|(id, _)| self.host.unregister(*id));
    }

    fn proxy(self: &Arc<Self>, id: u64, at: usize) -> Handler {
        let this = self.clone();
        Handler::new(move |context, method, request| {
            let (this, method) = (this.clone(), method.to_owned());
            let mut call = Box::pin(async move {
                let life = unless_cancelled(&context, this.life()).await?;
                let reply = this.handler(id, at)?.call(context, &method, request).await;
                this.explain(&life, Error::from_reply(reply)).await
            });
            // Polled once here, so that calls reach the process in the order in which they were made.
            match (&mut call).now_or_never() {
                Some(outcome) => FfiFuture::new(ready(Error::to_reply(outcome))),
                None => FfiFuture::new(call.map(Error::to_reply)),
            }
        })
    }

    async fn life(&self) -> Result<Arc<Life>> {
        let mut phases = self.phase.subscribe();
        let is_known = |phase: &Phase| !matches!(phase, Phase::Starting);
        if !is_known(&phases.borrow()) {
            self.within(RESTART_WAIT, phases.wait_for(is_known).map(drop)).await;
        }
        match self.phase.borrow().clone() {
            Phase::Up(life) => Ok(life),
            Phase::Down(error) => Err(error),
            Phase::Starting => Err(self.unavailable("it is still restarting")),
        }
    }

    fn handler(&self, id: u64, at: usize) -> Result<Handler> {
        let state = self.state.lock();
        let found = state.entries.get(&id).and_then(|entry| entry.bound.as_ref()?.1.get(at));
        found.cloned().ok_or_else(|| self.unavailable("it no longer offers that"))
    }

    /// A closed pipe is only how the end of a process shows.
    async fn explain(&self, life: &Life, reply: Result<Envelope>) -> Result<Envelope> {
        match reply {
            Err(error) if error.is(code::UNAVAILABLE) && life.is_cut_off().await => {
                self.within(INQUEST, life.epitaph.wait()).await;
                let fate = life.epitaph.get().map_or("ended", String::as_str);
                let message = format!("the process of `{}` {fate} during this call", self.row);
                Err(Error::new(code::UNKNOWN_OUTCOME, message))
            }
            reply => reply,
        }
    }

    /// On the host's timer, since a caller may be on a thread that has no runtime.
    async fn within(&self, limit: Duration, work: impl Future) {
        futures::future::select(std::pin::pin!(work), self.host.sleep(limit)).await;
    }

    pub fn unavailable(&self, why: &str) -> Error {
        Error::new(code::UNAVAILABLE, format!("`{}` can't be called: {why}", self.row)).retryable()
    }

    fn log(&self, Log { level, message }: &Log) {
        let module = self.row.as_str();
        match level.as_str() {
            "error" => tracing::error!(module, "{message}"),
            "warn" => tracing::warn!(module, "{message}"),
            "info" => tracing::info!(module, "{message}"),
            _ => tracing::debug!(module, "{message}"),
        }
    }
}

async fn unless_cancelled<T>(
    context: &CallContext,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        biased;
        outcome = work => outcome,
        () = context.cancelled() => Err(Error::cancelled()),
    }
}

impl Entry {
    /// Whether this is `old`, made again by a later process.
    fn succeeds(&self, old: &Self) -> bool {
        let same_blobs = self.blobs.iter().map(Blob::bytes).eq(old.blobs.iter().map(Blob::bytes));
        old.bound.is_none() && self.kind == old.kind && self.head == old.head && same_blobs
    }
}
