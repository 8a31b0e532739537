//! What a harness plugin imports.
