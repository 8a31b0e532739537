//! The registry in one process. The launcher's tests cover the pipeline.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod deferred;
mod requires;
mod search;
mod sources;
mod support;
