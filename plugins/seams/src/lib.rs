//! The contracts between plugins.
