//! Small JSON values by path, for what a server keeps besides sessions: keys, settings and counts.
//!
//! The scope plays no part, so a caller puts the tenant in the path, and begins it with a name of its own.

use std::collections::BTreeMap;

use harness_sdk::prelude::*;

service! {
    /// Keeps records. Each change is atomic, also between processes. A record that has expired is not there.
    pub struct Records = "records" version 1;
    pub trait RecordsProvider {
        /// The value at a path.
        fn get(Vec<String>) -> Option<Value>;
        /// Stores a value, and says whether it did.
        fn put(Put) -> bool;
        /// Those at or below a path, in the order of their paths' bytes.
        fn list(Vec<String>) -> Vec<Record>;
        /// Erases those at or below a path, and answers with how many went.
        fn remove(Vec<String>) -> u64;
        /// Adds to the numbers of an object, which is made if need be.
        fn add(Increase) -> ();
    }
}

record! {
    /// One record.
    #[derive(Clone, PartialEq)]
    pub struct Record {
        /// Any texts that have no NUL.
        path: Vec<String>,
        /// Anything but null.
        value: Value,
    }

    /// A record to store.
    #[derive(Clone)]
    pub struct Put {
        /// Where.
        path: Vec<String>,
        /// What.
        value: Value,
    } optional {
        /// If one is there, it stays.
        if_absent: bool,
        /// It expires after this many seconds.
        lasts_s: Option<u64>,
    }

    /// Numbers to add.
    #[derive(Clone)]
    pub struct Increase {
        /// To which object.
        path: Vec<String>,
        /// By key. One that the object lacks counts as 0.
        amounts: BTreeMap<String, f64>,
    }
}

/// A path from its parts.
pub fn path<const N: usize>(parts: [&str; N]) -> Vec<String> {
    parts.map(String::from).into()
}
