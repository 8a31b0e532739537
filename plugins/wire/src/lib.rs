//! What the model adapters share. An adapter is a [`Dialect`] and a [`Decoder`].
//!
//! Going out, `view` fits each message to the model, the dialect converts it, `cache` keeps the
//! result and `prompt` joins the pieces. Coming back, `reader` passes bytes through `sse` to the
//! decoder, `answer` checks what that made, and `failure` sorts errors. `exchange` drives both.
//! `rest` is for the endpoints that are not a chat.

mod answer;
mod cache;
mod dialect;
mod exchange;
mod failure;
mod fragments;
pub mod leaf;
pub mod media;
pub mod names;
mod peer;
mod piece;
mod prompt;
mod reader;
pub mod rest;
pub mod schema;
mod settings;
mod sse;
mod view;
mod wait;

pub use answer::{Answer, Ending, Live, MAX_CALLS};
pub use dialect::{Ask, Decoder, Dialect, Fault};
pub use exchange::contribute;
pub use fragments::Fragments;
pub use piece::{Item, Piece, Slot, separate};
pub use settings::{Fields, Settings};
pub use view::as_text;
