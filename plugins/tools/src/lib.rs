//! The tool registry and its guarded pipeline.
