//! Libraries that were built apart from the host: earlier, later, or by another compiler.

#[cfg(target_os = "linux")]
pub mod debian;
mod frozen;
mod newer;
mod rustc;
