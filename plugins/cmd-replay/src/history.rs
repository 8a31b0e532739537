//! The logged history, which moves forward through the log's changes to it.

use std::collections::BTreeMap;

use harness_seams::message::Message;
use harness_seams::session::Event;

#[derive(Default)]
pub struct History {
    /// Each with the index of the change that it builds on.
    changes: Vec<(Event, Option<usize>)>,
    applied: usize,
    /// By key, the change that has the message.
    messages: BTreeMap<u64, usize>,
}

impl History {
    pub fn is_changed_by(event: &Event) -> bool {
        event.message.is_some() || event.replaces.is_some() || event.restores.is_some()
    }

    pub fn push(&mut self, event: Event) {
        let last = event.restores.unwrap_or(event.seq);
        let earlier = self.changes.partition_point(|(change, _)| change.seq <= last);
        self.changes.push((event, earlier.checked_sub(1)));
    }

    /// How many changes there are.
    pub fn count(&self) -> usize {
        self.changes.len()
    }

    /// The keys and messages after the first `count` changes, which may be no fewer than last time.
    pub fn after(&mut self, count: usize) -> Vec<(u64, &Message)> {
        for index in self.applied..count {
            let mut chain = vec![index];
            if self.changes[index].0.restores.is_some() {
                self.messages.clear();
                chain = std::iter::successors(Some(index), |at| self.changes[*at].1).collect();
            }
            chain.into_iter().rev().for_each(|index| self.apply(index));
        }
        self.applied = self.applied.max(count);
        let message = |index: usize| self.changes[index].0.message.as_ref();
        self.messages.iter().filter_map(|(key, index)| Some((*key, message(*index)?))).collect()
    }

    fn apply(&mut self, index: usize) {
        let event = &self.changes[index].0;
        if let Some(span) = event.replaces {
            self.messages.retain(|key, _| !(span.first..=span.last).contains(key));
        }
        let key = event.replaces.map_or(event.seq, |span| span.first.min(event.seq));
        self.messages.extend(event.message.as_ref().map(|_| (key, index)));
    }
}
