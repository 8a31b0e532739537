//! Text in, lines out.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod diff;
mod lines;
mod markdown;
mod streaming;
mod support;
