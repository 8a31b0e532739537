//! Starts programs so that none of their processes outlives the harness, however that ends.
//!
//! Each is handed to a keeper: the small program in `program/`, which this library embeds.

pub mod image;
pub mod keepers;
#[expect(missing_docs, reason = "it is written as a private part of the program")]
#[path = "../program/wire.rs"]
pub mod wire;
