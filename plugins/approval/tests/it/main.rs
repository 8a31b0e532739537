//! The approval machine in one process, where races can be made. The launcher's tests add a real
//! log and terminal.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod front_ends;
mod racing;
mod rig;
