//! The frozen boundary between the host and its plugins.
