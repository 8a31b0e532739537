//! Routes model requests to the configured provider's adapter.
