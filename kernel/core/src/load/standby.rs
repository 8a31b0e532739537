//! Stands in for a declarative plugin. What it registered at an earlier start with the same config
//! is registered again, and its library is loaded when any of that is first called.

mod tap;

use std::collections::HashMap;
use std::future::ready;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use harness_abi::{CallContext, Envelope, FfiFuture, Handler, Host, Plugin, Reply};
use harness_sdk::{Error, Result, code};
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

/// A plugin that behaves as the one which `open` gives.
pub fn plugin(open: Open, entry: Entry, known: Known) -> Plugin {
    let library = Arc::new(Library { open, entry, known: Mutex::new(known) });
    Plugin::new(String::new(), move |host, context, setup| {
        let digest = format!("{:x}", Sha256::digest(setup.head.as_bytes()));
        let recorded = library.recorded(&digest);
        let start = Start { library: library.clone(), host, context, setup, digest };
        let started = match recorded {
            Some(recorded) => ready(start.stand_in(recorded)).boxed(),
            None => start.run(Vec::new()).map(|bound| bound.map(drop)).boxed(),
        };
        FfiFuture::new(started.map(|it| Error::to_reply(it.map(|()| Envelope::new("null")))))
    })
}

impl Library {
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
    fn stand_in(self, recorded: Vec<Recorded>) -> Result<()> {
        let (host, name) = (self.host.clone(), self.library.known.lock().manifest.name.clone());
        let cannot_start = move |error: Error| error.context(format_args!("`{name}` cannot start"));
        let waking = self.run(recorded.clone()).map(|it| it.map(Arc::new).map_err(cannot_start));
        let waking = waking.boxed().shared();
        for Recorded { id, kind, head, handlers } in recorded {
            let mut what = Envelope::new(head);
            what.handlers = (0..handlers).map(|at| proxy(waking.clone(), id, at)).collect();
            host.register(id, &kind, what).map_err(Error::from_failure)?;
        }
        Ok(())
    }

    /// Starts the real plugin, with `standing` already registered for it.
    async fn run(self, standing: Vec<Recorded>) -> Result<Bound> {
        let Self { library, host, context, setup, digest } = self;
        let tap = Tap::new(host, standing);
        let started = (library.open)()?.apply(Host::new(tap.clone()), context, setup).await;
        let (bound, made) = tap.finish();
        let made = made.filter(|_| started.is_ok());
        let is_known = library.recorded(&digest) == made;
        if !is_known {
            library.record(digest, made);
        }
        Error::from_reply(started).map(|_| bound)
    }
}

fn proxy(waking: Waking, id: u64, at: usize) -> Handler {
    Handler::new(move |context, method, request| match waking.peek() {
        Some(bound) => forward(bound, (id, at), context, method, request),
        None => {
            let method = method.to_owned();
            let call = move |bound| forward(&bound, (id, at), context, &method, request);
            FfiFuture::new(waking.clone().then(call))
        }
    })
}

fn forward(
    bound: &Result<Arc<Bound>>,
    (id, at): (u64, usize),
    context: CallContext,
    method: &str,
    request: Envelope,
) -> FfiFuture<Reply> {
    let changed = || {
        Error::new(code::UNAVAILABLE, "a plugin no longer offers what it did at its last start")
            .remedy("try again; if this goes on, remove `declarative` from its `plugin!`")
            .retryable()
    };
    let bound = bound.as_ref().map_err(Error::clone);
    match bound.and_then(|bound| bound.get(&id).and_then(|all| all.get(at)).ok_or_else(changed)) {
        Ok(handler) => handler.call(context, method, request),
        Err(error) => FfiFuture::new(ready(Error::to_reply(Err(error)))),
    }
}
