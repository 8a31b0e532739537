//! `harness acp`, driven as an editor would.

mod asking;
mod editor;
mod ending;
mod folders;
#[cfg(target_os = "linux")]
mod real;
mod servers;
mod sessions;
mod turns;
