//! Keeps large output in files beside the sessions.
