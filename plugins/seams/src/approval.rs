//! Asking the person whether a call may run.

use harness_sdk::prelude::*;

use crate::tools::ToolUse;

service! {
    /// Puts a question to the person, wherever they are. A front end provides it.
    pub struct Approval = "approval" version 1;
    pub trait ApprovalProvider {
        /// Waits for the answer. With nobody to ask, it denies.
        fn ask(Question) -> Answer;
    }
}

record! {
    /// A call that needs approval.
    #[derive(Clone)]
    pub struct Question {
        /// Exactly what would run.
        call: ToolUse,
        /// Why it needs approval.
        reason: String,
    }

    /// The decision.
    #[derive(Clone)]
    pub struct Answer {
        /// Whether it may run.
        approved: bool,
    } optional {
        /// Why not, for the model.
        reason: String,
    }
}
