//! Copies what the person did between turns, such as a rewind or a compaction, into the replay's
//! session. Sequence numbers differ there, so those that events name are translated.

use std::collections::BTreeMap;

use harness_sdk::prelude::*;
use harness_seams::session::events::TurnStart;
use harness_seams::session::{Append, Event, NewEvent, Session, Span};

#[derive(Default)]
pub struct Copier {
    /// For the logged number just before a turn or a copied event, the replay's.
    moments: BTreeMap<u64, u64>,
}

impl Copier {
    /// `keys` are those of the logged history just before the event.
    pub async fn copy(&mut self, session: &Session, event: &Event, keys: &[u64]) -> Result<()> {
        self.moments.insert(event.seq - 1, session.history(()).await?.seq);
        let mut copy = NewEvent::new(&event.kind).data(event.data.clone());
        if let Some(message) = &event.message {
            copy = copy.with_message(message)?;
        }
        if let Some(seq) = event.restores {
            copy.restores = Some(self.moments.range(..=seq).next_back().map_or(0, |(_, it)| *it));
        }
        if let Some(span) = event.replaces {
            let places = session.outline(()).await?;
            let pairs = keys.iter().zip(&places);
            let mut within = pairs.filter(|(key, _)| (span.first..=span.last).contains(key));
            let first = within.next().map(|(_, place)| place.key);
            let last = within.next_back().map(|(_, place)| place.key).or(first);
            copy.replaces = first.zip(last).map(|(first, last)| Span::new(first, last));
        }
        session.append(Append::new([copy])).await.map(drop)
    }

    /// Notes that the turn which was just replayed began with the logged event `seq`.
    pub async fn note_turn(&mut self, session: &Session, seq: u64) -> Result<()> {
        let start = session.latest_of::<TurnStart>().await?;
        self.moments.extend(start.map(|(own, _)| (seq - 1, own - 1)));
        Ok(())
    }
}
