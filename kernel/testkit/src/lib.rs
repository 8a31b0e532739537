//! Boots plugins in a test, and scripts a model server.

mod bench;
mod model_server;

pub use bench::{Bench, Rig};
pub use model_server::{ModelServer, Reply, Request};
