//! Both sides of the protocol, over the operating system's pipes.

#![cfg(unix)]
#![expect(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod attachments;
mod calls;
mod support;
mod wire;
