//! The gateway between real sockets, all on loopback.
#![allow(clippy::unwrap_used)]

mod policy;
mod ports;
mod protocols;
mod support;
