//! The history as steps, which stay or go whole.

use harness_sdk::prelude::*;
use harness_seams::message::{Message, Role};
use harness_seams::session::{Session, Span};

/// What marks the message that stands for a compacted part.
pub const SOURCE: &str = "compaction";

pub struct Entry {
    pub key: u64,
    pub tokens: u64,
    pub message: Message,
}

/// A user's message, or the model's with the results of its calls.
pub struct Step(pub Vec<Entry>);

impl Step {
    pub fn tokens(&self) -> u64 {
        self.0.iter().map(|entry| entry.tokens).sum()
    }

    pub fn is_pinned(&self) -> bool {
        self.0.iter().any(|entry| entry.message.pinned)
    }

    /// The person's own words.
    pub fn is_prompt(&self) -> bool {
        self.0
            .iter()
            .any(|entry| entry.message.role == Role::User && entry.message.source.is_empty())
    }

    pub fn is_summary(&self) -> bool {
        self.0.iter().any(|entry| entry.message.source == SOURCE)
    }
}

pub async fn read(session: &Session) -> Result<Vec<Step>> {
    let (history, outline) = (session.history(()).await?, session.outline(()).await?);
    let mut steps: Vec<Step> = Vec::new();
    for (message, place) in history.messages.iter().zip(outline) {
        let entry = Entry { key: place.key, tokens: place.tokens, message: message.parse()? };
        match steps.last_mut() {
            Some(step) if entry.message.role == Role::Tool => step.0.push(entry),
            _ => steps.push(Step(vec![entry])),
        }
    }
    Ok(steps)
}

/// The span that covers these neighbouring steps.
pub fn span(steps: &[Step]) -> Option<Span> {
    Some(Span::new(steps.first()?.0.first()?.key, steps.last()?.0.last()?.key))
}

/// Where the steps begin that are kept word for word: the last one, and then enough to make up
/// `wanted` tokens, unless that would take more than `most`.
pub fn tail_start(steps: &[Step], wanted: u64, most: u64) -> usize {
    let mut kept = 0;
    let is_kept = |step: &&Step| {
        let fits = kept == 0 || kept < wanted && kept + step.tokens() <= most;
        kept += step.tokens();
        fits
    };
    steps.len() - steps.iter().rev().take_while(is_kept).count()
}
