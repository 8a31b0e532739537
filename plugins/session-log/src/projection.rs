//! What a log's events add up to.

use std::collections::HashMap;

use harness_sdk::prelude::*;
use harness_seams::session::{History, Place, Span};

use crate::undone::Undone;

#[derive(Default)]
pub struct Projection {
    pub seq: u64,
    /// One for each message, in rising order of key.
    pub places: Vec<Place>,
    /// The newest line of each type.
    pub latest: HashMap<Arc<str>, Blob>,
    /// The same among the events that stand.
    pub standing: HashMap<Arc<str>, Blob>,
    pub undone: Undone,
    pub messages: Vec<Blob>,
    tokens: u64,
    pub revision: u64,
}

impl Projection {
    /// `tokens` is 0 if the event has no estimate.
    pub fn apply(&mut self, seq: u64, message: Option<Blob>, tokens: u64, replaces: Option<Span>) {
        self.seq = self.seq.max(seq);
        let (key, range) = match replaces {
            Some(span) => {
                self.revision = seq;
                let start = self.places.partition_point(|place| place.key < span.first);
                let end = self.places.partition_point(|place| place.key <= span.last);
                (span.first.min(seq), start..end.max(start))
            }
            None => (seq, self.places.len()..self.places.len()),
        };
        let place = message.as_ref().map(|message| {
            Place::new(
                key,
                if tokens > 0 { tokens.min(u32::MAX.into()) } else { message.len() as u64 / 4 },
            )
        });
        self.tokens += place.map_or(0, |place| place.tokens);
        self.tokens -=
            self.places.splice(range.clone(), place).map(|place| place.tokens).sum::<u64>();
        self.messages.splice(range, message);
    }

    /// Takes over `old`'s blob for each message that is in both, since adapters know it.
    pub fn reuse(&mut self, old: &Self) {
        for (place, message) in self.places.iter().zip(&mut self.messages) {
            let index = old.places.binary_search_by_key(&place.key, |place| place.key);
            let known = index.ok().map(|index| &old.messages[index]);
            let known = known.filter(|known| known[..] == message[..]);
            *message = known.map_or_else(|| message.to_vec().into(), Blob::clone);
        }
    }

    pub fn history(&self) -> History {
        History::new(self.messages.clone(), self.seq).tokens(self.tokens).revision(self.revision)
    }
}
