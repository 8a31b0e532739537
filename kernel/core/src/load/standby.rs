//! Stands in for a declarative plugin. What it registered at an earlier start with the same config
//! is registered again, and its library is loaded when any of that is first called.

mod tap;

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use harness_abi::{CallContext, Envelope, FfiFuture, Handler, Host, Plugin, Reply};
use harness_sdk::codec::encode;
use harness_sdk::protocol::{self, Vacancy, kind};
use harness_sdk::{Error, Result, Scope, code};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Open;
use super::cache::{Entry, Known};
use tap::Tap;

/// For so many configs of one library.
const MOST_RECORDINGS: usize = 8;

/// What one start registered.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recording {
    /// A digest of its row's id, config and folders. The config itself may hold secrets.
    setup: String,
    registrations: Vec<Recorded>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Recorded {
    id: u64,
    kind: String,
    head: String,
    handlers: usize,
}

/// The real handlers of each recorded registration, by its id.
type Bound = HashMap<u64, Vec<Handler>>;
type Waking = Shared<BoxFuture<'static, Result<Arc<Bound>>>>;

struct Library {
    open: Open,
    entry: Entry,
    known: Mutex<Known>,
}

/// One start of the library's plugin.
struct Start {
    library: Arc<Library>,
    host: Host,
    context: CallContext,
    setup: Envelope,
    digest: String,
}

/// A start that is put off. If it goes wrong its stand-ins stay, and fail: one may be a check.
struct Deferred {
    library: Arc<Library>,
    recorded: Vec<Recorded>,
    start: Mutex<Option<Start>>,
    waking: OnceLock<Waking>,
}

/// A plugin that behaves as the one which `open` gives.
pub fn plugin(open: Open, entry: Entry, known: Known) -> Plugin {
    let library = Arc::new(Library { open, entry, known: Mutex::new(known) });
    Plugin::new(String::new(), move |host, context, setup| {
        let digest = format!("{:x}", Sha256::digest(setup.head.as_bytes()));
        let recorded = library.recorded(&digest);
        let start = Start { library: library.clone(), host, context, setup, digest };
        let started = async move {
            match recorded {
                Some(recorded) => start.defer(recorded),
                None => {
                    let plugin = (start.library.open)()?;
                    start.run(plugin, None).await.map(drop)
                }
            }
        };
        FfiFuture::new(started.map(|it| Error::to_reply(it.map(|()| Envelope::new("null")))))
    })
}

impl Library {
    /// Only the file that was recorded: another has passed none of a reload's checks.
    fn open_unchanged(&self) -> Result<Plugin> {
        let check = || match self.entry.is_current() {
            true => Ok(()),
            false => Err(Error::new(code::UNAVAILABLE, "its library was replaced or removed")
                .remedy("a reload or a restart takes up the change")),
        };
        let plugin = check().and_then(|()| (self.open)())?;
        check().map(|()| plugin)
    }

    fn cannot_start(&self, error: Error) -> Error {
        error.context(format_args!("`{}` cannot start", self.known.lock().manifest.name))
    }

    fn recorded(&self, setup: &str) -> Option<Vec<Recorded>> {
        let known = self.known.lock();
        let found = known.recordings.iter().find(|recording| recording.setup == setup)?;
        Some(found.registrations.clone())
    }

    fn record(&self, setup: String, registrations: Option<Vec<Recorded>>) {
        let mut known = self.known.lock();
        known.recordings.retain(|recording| recording.setup != setup);
        known
            .recordings
            .splice(..0, registrations.map(|registrations| Recording { setup, registrations }));
        known.recordings.truncate(MOST_RECORDINGS);
        self.entry.write(&known);
    }
}

impl Start {
    fn defer(self, recorded: Vec<Recorded>) -> Result<()> {
        let (host, library) = (self.host.clone(), self.library.clone());
        let (start, waking) = (Mutex::new(Some(self)), OnceLock::new());
        let deferred = Arc::new(Deferred { library, recorded, start, waking });
        for Recorded { id, kind, head, handlers } in &deferred.recorded {
            let entry =
                (kind == kind::SERVICE).then(|| serde_json::from_str::<protocol::Entry>(head));
            let vacancy = entry.transpose()?.and_then(|entry| entry.vacancy);
            let stand_in = |at| deferred.clone().stand_in(*id, at, vacancy.clone());
            let mut what = Envelope::new(head.as_str());
            what.handlers = (0..*handlers).map(stand_in).collect();
            host.register(*id, kind, what).map_err(Error::from_failure)?;
        }
        Ok(())
    }

    /// Starts the real plugin. `standing` is what has been registered for it already.
    async fn run(self, plugin: Plugin, standing: Option<Vec<Recorded>>) -> Result<Bound> {
        let Self { library, host, context, setup, digest } = self;
        let tap = Tap::new(host, standing.is_some());
        let started = plugin.apply(Host::new(tap.clone()), context, setup).await;
        let (bound, made) = tap.finish();
        let made = made.filter(|_| started.is_ok());
        if made != standing && library.entry.is_current() {
            library.record(digest, made.clone());
        }
        Error::from_reply(started)?;
        if standing.is_some() && made != standing {
            return Err(Error::failed("it no longer offers what it did at its last start")
                .remedy("restart; if this goes on, remove `declarative` from its `plugin!`"));
        }
        Ok(bound)
    }
}

impl Deferred {
    fn stand_in(self: Arc<Self>, id: u64, at: usize, vacancy: Option<Vacancy>) -> Handler {
        Handler::new(move |context, method, request| {
            if self.waking.get().is_none()
                && let Some(Vacancy { path, answers, .. }) = &vacancy
                && let Some(answer) = answers.get(method)
                && is_nameless(&context)
                && matches!(path.try_exists(), Ok(false))
            {
                return FfiFuture::new(ready(Error::to_reply(encode(answer))));
            }
            let waking = match self.wake() {
                Ok(waking) => waking,
                Err(error) => return forward(&Err(error), (id, at), context, method, request),
            };
            if let Some(bound) = waking.peek() {
                return forward(bound, (id, at), context, method, request);
            }
            let method = method.to_owned();
            let call = move |bound| forward(&bound, (id, at), context, &method, request);
            FfiFuture::new(waking.clone().then(call))
        })
    }

    /// A library that would not load is tried again at the next call.
    fn wake(&self) -> Result<&Waking> {
        if let Some(waking) = self.waking.get() {
            return Ok(waking);
        }
        let plugin = self.library.open_unchanged().map_err(|it| self.library.cannot_start(it))?;
        Ok(self.waking.get_or_init(|| {
            let (start, recorded) = (self.start.lock().take(), self.recorded.clone());
            let library = self.library.clone();
            let waking = async move {
                let bound = start.ok_or_else(Error::cancelled)?.run(plugin, Some(recorded)).await;
                bound.map(Arc::new).map_err(|error| library.cannot_start(error))
            };
            waking.boxed().shared()
        }))
    }
}

fn forward(
    bound: &Result<Arc<Bound>>,
    (id, at): (u64, usize),
    context: CallContext,
    method: &str,
    request: Envelope,
) -> FfiFuture<Reply> {
    let gone = || Error::new(code::UNAVAILABLE, "that handler is gone");
    let bound = bound.as_ref().map_err(Error::clone);
    match bound.and_then(|bound| bound.get(&id).and_then(|all| all.get(at)).ok_or_else(gone)) {
        Ok(handler) => handler.call(context, method, request),
        Err(error) => FfiFuture::new(ready(Error::to_reply(Err(error)))),
    }
}

/// Only the plugin knows which identities it would refuse.
fn is_nameless(context: &CallContext) -> bool {
    serde_json::from_slice::<Scope>(context.scope().bytes()).is_ok_and(|it| it.identity.is_empty())
}
