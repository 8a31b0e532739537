//! Finds secrets by their shape and place. Nothing here is compiled at run time but the user's
//! patterns. A find never holds a line end, and does not depend on what a listing puts before a
//! line, so a page of a file and the file itself give the same masks.

mod blocks;
mod personal;
mod settings;
#[cfg(test)]
mod tests;
mod tokens;

use std::ops::Range;

use harness_masks::form::Label;
use harness_sdk::prelude::*;
use regex_automata::meta::Regex;

pub use settings::{is_secret_variable, url_passwords};

/// A part of a text that is to be masked.
#[derive(Clone, Debug)]
pub struct Find {
    pub range: Range<usize>,
    pub label: Label,
    /// It is a secret in itself, and worth looking for elsewhere.
    pub is_whole: bool,
}

impl Find {
    pub fn secret(range: Range<usize>) -> Self {
        Self { range, label: Label::Secret, is_whole: false }
    }

    fn whole(range: Range<usize>) -> Self {
        Self { is_whole: true, ..Self::secret(range) }
    }
}

pub struct Detector {
    patterns: Vec<Regex>,
    personal_data: bool,
}

impl Detector {
    pub fn new(patterns: &[String], personal_data: bool) -> Result<Self> {
        let patterns = patterns.iter().enumerate().map(|(index, pattern)| {
            Regex::new(pattern).map_err(|error| {
                // The pattern is not shown: it may be the secret itself.
                let cause =
                    error.syntax_error().map_or_else(|| error.to_string(), ToString::to_string);
                let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
                Error::config(format!("`patterns[{index}]` is not a regular expression: {cause}"))
                    .remedy("write it in single quotes, like `patterns = ['acme_[0-9a-f]{32}']`")
            })
        });
        Ok(Self { patterns: patterns.collect::<Result<_>>()?, personal_data })
    }

    /// In no order, and perhaps overlapping.
    pub fn find(&self, text: &str) -> Vec<Find> {
        let whole =
            tokens::find(text).into_iter().chain(settings::find(text)).chain(url_passwords(text));
        let mut finds: Vec<Find> = whole.map(Find::whole).collect();
        finds.extend(
            blocks::find(text, false).into_iter().chain(tokens::at_cuts(text)).map(Find::secret),
        );
        for pattern in &self.patterns {
            for captures in pattern.captures_iter(text) {
                let Some(span) = captures.get_group(1).or(captures.get_group(0)) else { continue };
                finds.extend(lines_of(text, span.range()).map(Find::whole));
            }
        }
        if self.personal_data {
            finds.extend(personal::find(text));
        }
        finds
    }
}

/// The lines of every block that a page could have passed for a private key.
pub fn encoded_lines(text: &str) -> impl Iterator<Item = Find> {
    blocks::find(text, true).into_iter().map(Find::secret)
}

fn lines_of(text: &str, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let lines = text.get(range.clone()).unwrap_or_default().split(['\n', '\r']);
    let ranges = lines.scan(range.start, |at, line| {
        let start = std::mem::replace(at, *at + line.len() + 1);
        Some(start..start + line.len())
    });
    ranges.filter(|range| !range.is_empty())
}

/// How many bytes at the start of `bytes` pass `test`.
fn leading(bytes: &[u8], test: impl Fn(u8) -> bool) -> usize {
    bytes.iter().position(|byte| !test(*byte)).unwrap_or(bytes.len())
}

/// How many bytes at the end of `bytes` pass `test`.
fn trailing(bytes: &[u8], test: impl Fn(u8) -> bool) -> usize {
    bytes.iter().rev().position(|byte| !test(*byte)).unwrap_or(bytes.len())
}
