//! Filters and orders a list by what was typed.

use std::cmp::Reverse;

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

/// A longer query matches nothing. In bytes.
const LONGEST_QUERY: usize = 1024;

/// How well a text matches, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Exact,
    Prefix,
    Substring,
    Fuzzy,
}

impl Fit {
    /// For a `text` that is known to match.
    pub fn of(text: &str, query: &str) -> Self {
        let is_query = |part: &[u8]| part.eq_ignore_ascii_case(query.as_bytes());
        if text == query {
            Self::Exact
        } else if text.as_bytes().get(..query.len()).is_some_and(is_query) {
            Self::Prefix
        } else if text.as_bytes().windows(query.len()).any(is_query) {
            Self::Substring
        } else {
            Self::Fuzzy
        }
    }
}

/// The matches in one list, kept until the query changes.
#[derive(Default)]
pub struct Ranking {
    query: Option<String>,
    matches: Vec<usize>,
}

impl Ranking {
    /// Indices into the list, the best first.
    pub fn matches(&self) -> &[usize] {
        &self.matches
    }

    /// Ranks the `count` texts that `text` gives. Equally good ones keep their order, but of
    /// paths the shallow and short come first.
    pub fn update<'a>(
        &mut self,
        query: &str,
        count: usize,
        are_paths: bool,
        text: impl Fn(usize) -> &'a str,
    ) {
        match self.query.replace(query.into()) {
            Some(last) if last == query => return,
            _ if query.len() > LONGEST_QUERY => return self.matches.clear(),
            // A longer query can only match fewer.
            Some(last) if query.starts_with(&last) && !last.ends_with('\\') => {}
            _ => self.matches = (0..count).collect(),
        }
        let config = if are_paths { Config::DEFAULT.match_paths() } else { Config::DEFAULT };
        let mut matcher = Matcher::new(config);
        let pattern =
            Pattern::new(query, CaseMatching::Ignore, Normalization::Never, AtomKind::Fuzzy);
        let mut characters = Vec::new();
        let ranked = self.matches.iter().filter_map(|&index| {
            let text = text(index);
            let score = pattern.score(Utf32Str::new(text, &mut characters), &mut matcher)?;
            let (fit, size) = match are_paths {
                true => path_rank(text, query),
                false => (Fit::of(text, query), (0, 0)),
            };
            Some((fit, Reverse(if fit == Fit::Fuzzy { score } else { 0 }), size, index))
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_unstable();
        self.matches = ranked.into_iter().map(|(.., index)| index).collect();
    }
}

/// The start of a file's name is as good as the start of its path.
fn path_rank(path: &str, query: &str) -> (Fit, (usize, usize)) {
    let inside = path.trim_end_matches('/');
    let name = inside.rsplit('/').next().unwrap_or(inside);
    let fit = Fit::of(path, query).min(Fit::of(name, query).max(Fit::Prefix));
    let depth = inside.bytes().filter(|&byte| byte == b'/').count();
    // A folder that was just opened is listed in the order given.
    let is_listing = query.is_empty() || query.ends_with('/');
    (fit, (depth, if is_listing { 0 } else { path.len() }))
}
