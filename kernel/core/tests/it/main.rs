//! The kernel, driven by plugins that are written with the SDK.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod boot;
mod calls;
mod compose;
mod declaring;
mod hooks;
mod layouts;
mod lifecycle;
mod reloads;
mod support;
#[cfg(target_os = "linux")]
mod swaps;
