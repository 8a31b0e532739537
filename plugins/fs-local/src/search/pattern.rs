//! Glob patterns, as ripgrep's `--glob` reads them.

use std::path::Path;

use globset::{GlobBuilder, GlobSet};
use harness_sdk::prelude::*;
use harness_seams::fs::split_glob;

use crate::errors::invalid;

const MAX_BYTES: usize = 4096;
const REMEDY: &str = "write it like `src/**/*.{c,h}`; `\\` makes the next character literal";

/// A compiled pattern.
pub struct Pattern(GlobSet);

impl Pattern {
    /// Without a `/` before its end, it matches at any depth. A final `/` means all below.
    pub fn new(pattern: &str) -> Result<Self> {
        let is_anchored = pattern.trim_end_matches('/').contains('/');
        Self::compile(pattern, pattern.trim_start_matches("./"), is_anchored)
    }

    /// Splits off the plain folders at the start, where a search can then begin.
    pub fn with_start(pattern: &str) -> Result<(&str, Self)> {
        match split_glob(pattern) {
            ("", _) => Ok(("", Self::new(pattern)?)),
            (folders, "") => Ok((folders, Self::compile(pattern, "**", true)?)),
            (folders, rest) => Ok((folders, Self::compile(pattern, rest, true)?)),
        }
    }

    /// Whether it matches a relative path.
    pub fn matches(&self, path: &Path) -> bool {
        self.0.is_match(path)
    }

    fn compile(written: &str, glob: &str, is_anchored: bool) -> Result<Self> {
        if written.is_empty() || written.len() > MAX_BYTES {
            return Err(invalid(format!("a glob must be 1 to {MAX_BYTES} bytes long"), REMEDY));
        }
        let start = if is_anchored { "" } else { "**/" };
        let end = if glob.ends_with('/') { "**" } else { "" };
        let glob = GlobBuilder::new(&format!("{start}{glob}{end}")).literal_separator(true).build();
        // A set, unlike a single matcher, needs no regex for a plain name or extension.
        glob.and_then(|glob| GlobSet::builder().add(glob).build()).map(Self).map_err(|error| {
            invalid(format!("`{written}` is not a valid glob: {}", error.kind()), REMEDY)
        })
    }
}
