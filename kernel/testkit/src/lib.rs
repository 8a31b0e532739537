//! Boots plugins in a test, and scripts a model server.
