//! Boots plugins in a test, and scripts a model server.

mod model_server;

pub use model_server::{ModelServer, Reply, Request};
