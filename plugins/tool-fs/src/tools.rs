//! The tools. The doc comments of their argument structs are what the model reads.

pub mod edit;
pub mod entries;
pub mod read;
pub mod search;
pub mod write;

use harness_seams::tools::Output;

use crate::ledger::Ledger;

/// What each tool gets besides its arguments.
pub type Call = harness_seams::tools::Call<Ledger>;

/// The most text in one result, apart from its closing note.
const MAX_RESULT_BYTES: usize = 48 << 10;

/// Gives a result the few words that a front end shows beside the call.
fn summed(mut output: Output, summary: String) -> Output {
    output.details["summary"] = summary.into();
    output
}
