//! Files and search in the execution world.
