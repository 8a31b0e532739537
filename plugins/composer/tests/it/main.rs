//! Bytes as a terminal sends them in, text and rows out.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod completion;
mod decoding;
mod editing;
mod history;
mod picking;
mod properties;
mod support;
