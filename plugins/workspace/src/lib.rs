//! Says where the agent works and what it may reach.
