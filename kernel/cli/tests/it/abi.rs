//! Libraries that were built apart from the host: earlier, later, or by another compiler.

#[cfg(target_os = "linux")]
mod debian;
mod frozen;
mod newer;
mod rustc;
