//! The tools. The doc comments of their argument structs are what the model reads.

pub mod edit;
pub mod entries;
pub mod read;
pub mod search;
pub mod write;

use crate::ledger::Ledger;

/// What each tool gets besides its arguments.
pub type Call = harness_seams::tools::Call<Ledger>;

/// The most text in one result, apart from its closing note.
const MAX_RESULT_BYTES: usize = 48 << 10;
