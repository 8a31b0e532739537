//! What the plugins that handle secrets must agree on: the form of a mask, which values are worth
//! hiding, and how to find a known one. A plain library, with no I/O.

pub mod form;
pub mod lent;
pub mod looks;
mod scrubber;
mod values;

pub use scrubber::Scrubber;
pub use values::{Values, cuts, touches_cut};
