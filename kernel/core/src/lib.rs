//! The kernel: it loads plugins, keeps a service registry and runs hooks.
//!
//! A boot has three stages, each usable alone:
//!
//! 1. [`compose`] reads layers of TOML into rows.
//! 2. [`load`] finds each row's plugin, and [`Assembly`] checks the row's config against it.
//! 3. [`Kernel`] starts the rows, swaps them and stops them.
//!
//! A [`Supervisor`] joins them for a program: it provides the `host` service, and reloads.

mod assembly;
pub mod compose;
mod folders;
pub mod load;
mod room;
mod runtime;
mod supervisor;

pub use assembly::{Assembly, Part};
pub use folders::user_folders;
pub use room::room_for_library;
pub use runtime::{Entry, Kernel, Row, State, root_context};
pub use supervisor::{Recipe, Supervisor};
