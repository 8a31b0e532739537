//! Boots plugins in a test, scripts a model server, and holds the seams' conformance suites.

mod bench;
pub mod conformance;
mod model_server;

pub use bench::{Bench, Rig};
pub use model_server::{ModelServer, Reply, Request, Wire};
