//! `harness acp`, driven as an editor would.

mod asking;
mod editor;
mod ending;
mod folders;
mod sessions;
mod turns;
