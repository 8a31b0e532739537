//! Subagents, workflows and their traces.

mod background;
mod cast;
mod definitions;
#[cfg(target_os = "linux")]
mod phoenix;
mod reach;
mod resuming;
mod stock;
mod subagents;
mod telemetry;
mod traces;
mod workflows;
mod worktrees;
