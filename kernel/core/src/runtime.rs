//! Running plugins: what they register, how calls reach them, and how they start and stop.

mod context;
mod dispatch;
mod host;
mod instance;
mod kernel;
mod plan;
mod registered;
mod registry;
mod relay;
mod row;
mod slot;

use harness_sdk::protocol::Folders;
use parking_lot::RwLock;

pub use context::root_context;
pub use kernel::{Kernel, State};
pub use plan::{first_problem, orphans};
pub use registered::Entry;
pub use row::Row;

/// What the kernel shares with every plugin's host handle.
struct Core {
    registry: RwLock<registry::Registry>,
    folders: Folders,
    /// Kept, because a plugin's own thread may call in, and has no runtime of ours.
    tokio: tokio::runtime::Handle,
}
