//! The rules that allow, ask for or deny calls.

use harness_sdk::hook::Serial;
use harness_sdk::prelude::*;

use crate::tools::ToolUse;

service! {
    /// Keeps what the person has allowed for more than one call.
    pub struct Rules = "rules" version 1;
    pub trait RulesProvider {
        /// Adds allow rules that a [`Decision`](crate::tools::Decision) offered.
        fn remember(Remember) -> Remembered;
    }
}

/// Whether a call is known to only read, whatever the mode and the allow rules. Plan mode asks where
/// no sandbox can see to that, and only the answer `true` lets the call run.
pub struct OnlyReads;

impl Serial for OnlyReads {
    const NAME: &'static str = "policy/only-reads";
    type Input = ToolUse;
    type Output = bool;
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
