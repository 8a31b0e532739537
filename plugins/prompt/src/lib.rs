//! Assembles the system prompt from ordered sections.
