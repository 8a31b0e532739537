//! The chores, the rules that keep the workspace tidy, and the slow tests behind `--real`.

#![expect(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod chores;
mod real_model;
mod shipped;
mod support;
mod tidy;
mod toy;
