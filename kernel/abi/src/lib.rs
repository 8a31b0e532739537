//! The frozen boundary between the host and its plugins.
//!
//! Plugin authors use `harness-sdk`, which turns these types into typed, safe Rust.
//!
//! Two rules keep every 1.x library loadable in every 1.x host. A plain `#[repr(C)]` struct here
//! never changes, not even a field's name. The three function tables (the root, the host's and
//! the call context's) grow only by fields added at their end.

#![expect(unsafe_code, reason = "this crate is where the boundary's unsafe code lives")]

mod blob;
mod context;
mod envelope;
mod handler;
mod host;
mod root;
mod shared;
mod stream;

pub use abi_stable;
pub use async_ffi::FfiFuture;

pub use blob::{Blob, BlobId};
pub use context::{CallContext, CallState};
pub use envelope::{Envelope, Failure, Reply};
pub use handler::Handler;
pub use host::{Host, HostApi};
pub use root::{Export, Log, Plugin, Root, RootRef, header};
pub use stream::Stream;

/// The version of this boundary.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A library exports one `LibHeader`, named by this prefix and its crate's name.
pub const SYMBOL_PREFIX: &str = "harness_plugin_";
