//! Checks JSON against a JSON Schema, and explains what is wrong.
