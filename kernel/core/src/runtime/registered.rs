//! One thing that a plugin registered.

use std::sync::Arc;

use harness_abi::{CallContext, Envelope, Handler};
use harness_sdk::protocol::{self, kind};
use harness_sdk::{Error, Result, Scope, code};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use super::instance::{Busy, Instance};

/// How many events an observer may fall behind before it misses some.
const OBSERVER_BACKLOG: usize = 4096;

pub struct Registered {
    pub owner: Arc<Instance>,
    pub name: String,
    /// Priority, then row order, then the plugin's own order.
    pub rank: (i32, usize, u64),
    pub what: What,
}

pub enum What {
    Service(Handler),
    Waterfall(Handler),
    Serial(Handler),
    Observer(mpsc::Sender<(CallContext, Envelope, Busy)>),
    Contribution { filter: Option<Box<Scope>>, listed: Envelope },
    Undo(Handler),
}

/// Describes one thing that a running plugin has registered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// One of [`kind`].
    pub kind: &'static str,
    /// The service, hook or list.
    pub name: String,
    /// Lower comes first.
    pub priority: i32,
    /// What a contribution adds, with numbers in place of its handlers and blobs.
    pub item: Value,
}

impl Registered {
    pub fn describe(&self) -> Entry {
        let kind = match self.what {
            What::Service(_) => kind::SERVICE,
            What::Waterfall(_) => kind::WATERFALL,
            What::Serial(_) => kind::SERIAL,
            What::Observer(_) => kind::EMIT,
            What::Contribution { .. } => kind::CONTRIBUTION,
            What::Undo(_) => kind::UNDO,
        };
        let head = self.listed().and_then(|it| serde_json::from_str::<Value>(&it.head).ok());
        let item = head.map(|mut head| head["item"].take()).unwrap_or_default();
        Entry { kind, name: self.name.clone(), priority: self.rank.0, item }
    }

    pub fn read(owner: &Arc<Instance>, id: u64, kind: &str, mut what: Envelope) -> Result<Self> {
        let protocol::Entry { name, priority, scope, .. } = serde_json::from_str(&what.head)?;
        let manifest = &owner.row.manifest;
        // What it adds for one caller's scope is not missed before it is called.
        let is_for_a_caller = kind == kind::CONTRIBUTION && scope.is_some();
        if manifest.lazy && !is_for_a_caller && ![kind::SERVICE, kind::UNDO].contains(&kind) {
            return Err(invalid(format!("a lazy plugin may register only services, not `{name}`"))
                .remedy("remove `lazy` from its `plugin!`"));
        }
        let mut handler = || what.handlers.pop().ok_or_else(|| invalid("it has no handler"));
        let what = match kind {
            kind::SERVICE if !owner.row.provides(&name) => {
                return Err(invalid(format!("its manifest does not list the service `{name}`"))
                    .remedy("add it to `provides` in its `plugin!`"));
            }
            kind::SERVICE => What::Service(handler()?),
            kind::WATERFALL => What::Waterfall(handler()?),
            kind::SERIAL => What::Serial(handler()?),
            kind::EMIT => What::Observer(observe(owner, &name, handler()?)),
            kind::UNDO => What::Undo(handler()?),
            kind::CONTRIBUTION => {
                What::Contribution { filter: scope.map(Box::new), listed: listed(owner, what)? }
            }
            _ => {
                let message = format!("this host cannot register a `{kind}`");
                return Err(Error::new(code::UNSUPPORTED, message).remedy("update harness"));
            }
        };
        Ok(Self { owner: owner.clone(), name, rank: (priority, owner.order, id), what })
    }

    /// A contribution, as lists hand it out.
    pub fn listed(&self) -> Option<&Envelope> {
        if let What::Contribution { listed, .. } = &self.what { Some(listed) } else { None }
    }

    /// Whether this is the same contribution as `old`, from a later plugin in the same row.
    pub fn succeeds(&self, old: &Self) -> bool {
        match (&self.what, &old.what) {
            (
                What::Contribution { filter, listed },
                What::Contribution { filter: old_filter, listed: old_listed },
            ) => {
                let is_alike = filter == old_filter && listed.head == old_listed.head;
                is_alike && listed.blobs.is_empty() && !Arc::ptr_eq(&self.owner, &old.owner)
            }
            _ => false,
        }
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(code::INVALID, message)
}

/// The contribution in the form in which lists hand it out.
fn listed(owner: &Instance, mut what: Envelope) -> Result<Envelope> {
    #[derive(Serialize, Deserialize)]
    struct Listed<'a> {
        #[serde(skip_deserializing)]
        row: &'a str,
        #[serde(borrow)]
        item: &'a RawValue,
    }
    if !what.streams.is_empty() {
        return Err(invalid("a contribution can't hold a stream, which has only one reader"));
    }
    let Listed { item, .. } = serde_json::from_str(&what.head)?;
    what.head = serde_json::to_string(&Listed { row: &owner.row.id, item })?.into();
    Ok(what)
}

/// Gives an observer its own queue and task, which ends when the registration is dropped.
fn observe(
    owner: &Arc<Instance>,
    hook: &str,
    handler: Handler,
) -> mpsc::Sender<(CallContext, Envelope, Busy)> {
    let (sender, mut queue) = mpsc::channel(OBSERVER_BACKLOG);
    let (instance, hook) = (owner.clone(), hook.to_owned());
    owner.tokio.spawn(async move {
        while let Some((context, event, busy)) = queue.recv().await {
            let reply = instance.call(busy, &handler, context, "", event).await;
            if let Err(error) = Error::from_reply(reply)
                && !instance.is_killed()
            {
                tracing::warn!("`{}` failed to observe `{hook}`: {error}", instance.row.id);
            }
        }
    });
    sender
}
