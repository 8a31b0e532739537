//! Decides what happens to calls that need approval.
