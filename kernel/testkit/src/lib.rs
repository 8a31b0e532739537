//! Boots plugins in a test, scripts a model server, and holds the adapters' conformance suite.

pub mod adapter;
mod bench;
mod model_server;

pub use bench::{Bench, Rig};
pub use model_server::{ModelServer, Reply, Request, Wire};
