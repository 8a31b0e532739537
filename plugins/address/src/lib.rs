//! Tells public addresses from private ones. Nothing here looks a name up or opens a socket.

mod allowed;
mod host;
mod ranges;

pub use allowed::Allowed;
pub use host::Host;
pub use ranges::{is_public, special_use};
