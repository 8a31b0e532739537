//! Keeping what the harness stores within its disk budget.

use harness_sdk::prelude::*;

service! {
    /// Removes old files.
    pub struct Gc = "gc" version 1;
    pub trait GcProvider {
        /// Says that the caller is storing something that counts toward the budget. It answers at
        /// once; a sweep follows in the background if one is due.
        fn nudge(()) -> ();
    }
}
