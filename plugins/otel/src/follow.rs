//! Follows every session of this process, and joins a child's spans to its parent's trace.

use std::collections::HashMap;

use harness_sdk::prelude::*;
use harness_seams::scope::SESSION;
use harness_seams::session::Event;
use harness_trace::{Kind, Projector, Span};
use xxhash_rust::xxh3::xxh3_128;

/// Past this, sessions whose ends were missed are forgotten.
const MOST_SESSIONS: usize = 10_000;

pub struct Follower {
    keeps_bodies: bool,
    /// Only those in which something is under way.
    sessions: HashMap<String, Projector>,
    /// By a child's session.
    links: HashMap<String, Link>,
}

/// Where a child hangs.
#[derive(Clone)]
struct Link {
    trace: [u8; 16],
    parent: [u8; 8],
    agent: String,
}

/// A span with its ids. They follow from the log, so an export that is repeated adds nothing.
pub struct Placed {
    pub span: Span,
    pub session: String,
    pub trace: [u8; 16],
    pub id: [u8; 8],
    pub parent: Option<[u8; 8]>,
    /// Empty unless its session is a child.
    pub agent: String,
}

impl Follower {
    pub fn new(keeps_bodies: bool) -> Self {
        Self { keeps_bodies, sessions: HashMap::new(), links: HashMap::new() }
    }

    /// The spans that this event ends.
    pub fn add(&mut self, scope: &Scope, event: &Event) -> Vec<Placed> {
        let Some(session) = scope.labels.get(SESSION) else { return Vec::new() };
        if self.sessions.len().max(self.links.len()) > MOST_SESSIONS {
            *self = Self::new(self.keeps_bodies);
        }
        let mut projector =
            self.sessions.remove(session).unwrap_or_else(|| Projector::new(self.keeps_bodies));
        projector.add(event);
        // A child's span is only a joint: its turns hang from the call that started it.
        if let Some(child) = projector.open(event.seq).filter(|span| span.kind == Kind::Child) {
            let Placed { trace, parent, id, .. } = self.place(session, child.clone());
            self.links.insert(
                child.id.clone(),
                Link { trace, parent: parent.unwrap_or(id), agent: child.name.clone() },
            );
        }
        let (children, ended): (Vec<_>, Vec<_>) =
            projector.take().into_iter().partition(|span| span.kind == Kind::Child);
        // One that outlives its parent's turn has yet to end its own.
        for child in children.iter().filter(|child| !self.sessions.contains_key(&child.id)) {
            self.links.remove(&child.id);
        }
        if !projector.is_idle() {
            self.sessions.insert(session.clone(), projector);
        }
        ended.into_iter().map(|span| self.place(session, span)).collect()
    }

    fn place(&self, session: &str, span: Span) -> Placed {
        let digest = |seq: u64| xxh3_128(format!("{session} {seq}").as_bytes());
        let id = |seq| (digest(seq) as u64).to_be_bytes();
        let link = self.links.get(session);
        Placed {
            session: session.into(),
            trace: link.map_or_else(|| digest(span.root).to_be_bytes(), |link| link.trace),
            id: id(span.seq),
            parent: span.parent.map(id).or(link.map(|link| link.parent)),
            agent: link.map(|link| link.agent.clone()).unwrap_or_default(),
            span,
        }
    }
}
