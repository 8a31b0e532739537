//! A streaming HTTP client.
