//! A session's events as spans. A plain library, which serves a saved log and a live one alike.

mod projector;
mod span;
pub mod tree;

pub use projector::Projector;
pub use span::{Body, Kind, Span};
