//! Processes in the execution world.
