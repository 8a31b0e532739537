//! The rules that allow, ask for or deny calls.

use harness_sdk::prelude::*;

service! {
    /// Keeps what the person has allowed for more than one call.
    pub struct Rules = "rules" version 1;
    pub trait RulesProvider {
        /// Adds allow rules that a [`Decision`](crate::tools::Decision) offered.
        fn remember(Remember) -> Remembered;
    }
}

record! {
    /// Rules to add.
    #[derive(Clone)]
    pub struct Remember {
        /// Such as `bash(git push *)`.
        rules: Vec<String>,
    } optional {
        /// They hold for every later session in the scope's workspace, not only for this one.
        always: bool,
    }

    /// Rules that were added.
    #[derive(Clone)]
    pub struct Remembered {} optional {
        /// Where they were saved, if they outlast the session, so that the person can undo it.
        place: String,
    }
}
