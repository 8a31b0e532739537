//! Keeping what the harness stores within its disk budget.

use harness_sdk::prelude::*;

service! {
    /// Removes old files.
    pub struct Gc = "gc" version 1;
    pub trait GcProvider {
        /// Says that the caller is storing something that counts toward the budget. It answers at
        /// once; a sweep follows in the background if one is due.
        fn nudge(()) -> ();
        /// Sweeps now.
        fn collect(Collect) -> Report;
    }
}

record! {
    /// Asks for a sweep.
    #[derive(Clone, Default)]
    pub struct Collect {} optional {
        /// Only say what would go.
        dry_run: bool,
    }

    /// What a sweep did, or would do.
    #[derive(Clone)]
    pub struct Report {
        /// Nothing was removed.
        dry_run: bool,
        /// The most that the areas may hold together.
        budget_bytes: u64,
        /// What shares the budget.
        areas: Vec<Area>,
        /// The ids of the sessions that expired.
        expired_sessions: Vec<String>,
        /// What could not be read or removed, and why.
        problems: Vec<String>,
    }

    /// One folder that counts toward the budget.
    #[derive(Clone)]
    pub struct Area {
        /// Such as `artifacts`.
        name: String,
        /// Where it is.
        path: String,
        /// What it held before the sweep.
        used_bytes: u64,
        /// How much of that went.
        freed_bytes: u64,
        /// In how many files.
        freed_files: u64,
    }
}
