//! An agent with one tool of its own. The manual and the tests include the same text.

include!("program.rs");
