//! Wire forms, which are made once and then only joined.

use harness_sdk::prelude::*;

/// Where an item stands in the history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// The system prompt, or the tools.
    System,
    /// What the user says.
    User,
    /// What the model says.
    Assistant,
    /// A tool's result.
    Result,
    /// Media that a result can't hold. It is written after all of its step's results.
    Attachment,
}

/// One JSON value, or several with commas between them.
pub struct Item {
    /// Where it stands.
    pub slot: Slot,
    /// Its text.
    pub json: Box<[u8]>,
}

/// A blob's wire form.
#[derive(Default)]
pub struct Piece {
    /// It holds reasoning that the provider has bound to what precedes it.
    pub is_bound: bool,
    pub(crate) items: Vec<Item>,
    /// It was written with the bound reasoning before it left out, which must then stay out.
    pub(crate) unbinds: bool,
    /// The ids of its calls, as they are logged.
    pub(crate) call_ids: Vec<String>,
    /// The size of each image and PDF in it.
    pub(crate) media: Vec<usize>,
}

impl Piece {
    /// Adds these values as one item, unless there are none.
    pub fn push(&mut self, slot: Slot, values: impl IntoIterator<Item = Value>) -> Result<()> {
        let mut json = Vec::new();
        for value in values {
            separate(&mut json);
            serde_json::to_writer(&mut json, &value)?;
        }
        if !json.is_empty() {
            self.items.push(Item { slot, json: json.into() });
        }
        Ok(())
    }

    pub(crate) fn size(&self) -> usize {
        self.items.iter().map(|item| item.json.len()).sum()
    }
}

/// Writes a comma, unless the array that `json` ends in has only just begun.
pub fn separate(json: &mut Vec<u8>) {
    if !matches!(json.last(), None | Some(b'[')) {
        json.push(b',');
    }
}
