//! The contract of the `link` service, and what the plugins that use it share.

mod far;
mod place;

use harness_sdk::prelude::*;

pub use far::{Far, promptly};
pub use place::{Exec, Place};

service! {
    /// Runs plugins on other machines. All that share a prefix share one connection.
    pub struct Link = "link" version 1;
    pub trait LinkProvider {
        /// Applies the link's own `exec` and `root`, and names the world. It does not connect.
        fn locate(Place) -> Location;
        /// Connects and starts the far plugin, unless that was done and the connection still
        /// holds. Ask before each call. If it fails, nothing was done there.
        fn open(Open) -> Opened;
        /// Stops the far plugin that was opened under this key, and what it left running.
        fn close(u64) -> ();
    }
}

record! {
    /// A folder on another machine.
    #[derive(Clone)]
    pub struct Location {
        /// The words that run a program there.
        exec: Vec<String>,
        /// The folder: absolute, below `~`, or relative to where the prefix starts a program.
        root: String,
        /// Its name, which is the same exactly when the prefix and the folder are.
        world: String,
    }

    /// Asks for a far plugin.
    #[derive(Clone)]
    pub struct Open {
        /// Chosen at random by the caller, and used for no other plugin or config.
        key: u64,
        /// The words that run a program there.
        exec: Vec<String>,
        /// A plugin that the helper has.
        plugin: String,
        /// The service of it that is to be called.
        service: String,
        /// Its config.
        config: Value,
    }

    /// A far plugin that has started.
    pub struct Opened {
        /// Takes the service's own methods and envelopes. What is under way when the connection is
        /// lost fails with `unknown_outcome`. The far side can call a request's handlers only under
        /// that call's scope, and only until the answer and all that came with it are dropped.
        service: Handler<Value, Value>,
        /// Changes when it had to be started again, perhaps on another machine.
        life: u64,
        /// How many seconds to wait for an answer that takes no work.
        patience_s: u64,
    }
}
