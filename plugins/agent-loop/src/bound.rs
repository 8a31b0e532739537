//! A limit that the config sets, and that one turn may lower.

use harness_sdk::prelude::*;
use harness_seams::agent::LIMIT;

#[derive(Clone, Copy)]
pub struct Bound {
    pub most: Option<u64>,
    is_configured: bool,
}

impl Bound {
    pub fn new(configured: Option<u64>, asked: Option<u64>) -> Self {
        let most = configured.into_iter().chain(asked).min();
        Self { most, is_configured: most == configured }
    }

    /// `flag` sets the configured one.
    pub fn reached(self, limit: &str, flag: &str) -> Error {
        let error = Error::new(LIMIT, format!("stopped at the {limit}"));
        if self.is_configured { error.remedy(format!("`{flag}` sets it")) } else { error }
    }
}
