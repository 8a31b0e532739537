//! Keeps each session in a JSON Lines file.
