//! The values that are masked wherever they occur in a session, whatever stands around them.

use harness_masks::Values;
use harness_masks::looks::{self, is_mixed};

use crate::detect;

/// These bound the memory that a file full of tokens can take.
const MAX_VALUES: usize = 512;
const MAX_VALUE_BYTES: usize = 256;

pub struct Memory {
    pub values: Values,
    /// The model has been told what a mask is.
    pub has_explained: bool,
}

impl Memory {
    /// Starts with the secrets of this process's environment, which commands inherit.
    pub fn new() -> Self {
        let mut values = Values::default();
        for (name, value) in std::env::vars_os() {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            if detect::is_secret_variable(&name, &value) {
                value.lines().filter(|line| !line.contains("-----")).for_each(|it| values.add(it));
            }
            detect::url_passwords(&value).for_each(|range| values.add(&value[range]));
        }
        Self { values, has_explained: false }
    }

    /// Keeps a value that was found by its shape or place, unless it could be an ordinary word.
    pub fn learn(&mut self, value: &str) {
        let is_distinct = is_mixed(value.as_bytes()) || looks::is_random(value.as_bytes());
        if (is_distinct || value.len() >= 20)
            && value.len() <= MAX_VALUE_BYTES
            && self.values.count() < MAX_VALUES
        {
            self.values.add(value);
        }
    }
}
