//! The interactive front end. It is a service, so that a one-turn run never loads it.

use harness_sdk::command::Invocation;
use harness_sdk::prelude::*;

service! {
    /// Takes over the process's terminal.
    pub struct Terminal = "terminal" version 1;
    pub trait TerminalProvider {
        /// Holds a conversation until the person leaves, and answers with the exit status. Standard
        /// input and output must be a terminal that takes escape sequences.
        fn converse(Invocation) -> u8;
    }
}
