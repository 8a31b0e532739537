//! Filters and orders a list by what was typed.

use std::cmp::Reverse;

use nucleo_matcher::{Config, Matcher, Utf32Str, Utf32String};

/// A longer query matches nothing. In bytes.
const LONGEST_QUERY: usize = 1024;
/// This many of the best matches are scored again, more slowly and better.
const SHORTLIST: usize = 500;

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
            Some(last) if query.starts_with(&last) => {}
            _ => self.matches = (0..count).collect(),
        }
        let mut scorer = Scorer::new(query, are_paths);
        let ranked = self.matches.iter().filter_map(|&index| {
            let text = text(index);
            let score = scorer.score(text, Matcher::fuzzy_match_greedy)?;
            let (fit, size) = match are_paths {
                true => path_rank(text, query),
                false => (Fit::of(text, query), (0, 0)),
            };
            Some((fit, Reverse(if fit == Fit::Fuzzy { score } else { 0 }), size, index))
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort();
        let shortlist = SHORTLIST.min(ranked.len());
        for (fit, score, _, index) in &mut ranked[..shortlist] {
            if *fit == Fit::Fuzzy {
                score.0 = scorer.score(text(*index), Matcher::fuzzy_match).unwrap_or(0);
            }
        }
        ranked[..shortlist].sort();
        self.matches = ranked.into_iter().map(|(.., index)| index).collect();
    }
}

/// Looks for each word of a query, in any case.
struct Scorer {
    matcher: Matcher,
    words: Vec<Utf32String>,
}

impl Scorer {
    fn new(query: &str, are_paths: bool) -> Self {
        let mut config = if are_paths { Config::DEFAULT.match_paths() } else { Config::DEFAULT };
        config.normalize = false;
        Self {
            matcher: Matcher::new(config),
            words: query.split_whitespace().map(lowered).collect(),
        }
    }

    fn score(
        &mut self,
        text: &str,
        method: fn(&mut Matcher, Utf32Str, Utf32Str) -> Option<u16>,
    ) -> Option<u32> {
        // The matcher's own case folding panics on letters such as `ς`.
        let unicode = (!text.is_ascii()).then(|| lowered(text));
        self.matcher.config.ignore_case = unicode.is_none();
        let text = unicode.as_ref().map_or(Utf32Str::Ascii(text.as_bytes()), |text| text.slice(..));
        let scores = self.words.iter().map(|word| method(&mut self.matcher, text, word.slice(..)));
        scores.map(|score| score.map(u32::from)).sum()
    }
}

fn lowered(text: &str) -> Utf32String {
    let text = String::from_iter(text.chars().flat_map(char::to_lowercase));
    if text.is_ascii() { text.into() } else { Utf32String::Unicode(text.chars().collect()) }
}

/// The start of a file's name is as good as the start of its path.
fn path_rank(path: &str, query: &str) -> (Fit, (usize, usize)) {
    let inside = path.trim_end_matches('/');
    let name = || inside.rsplit('/').next().unwrap_or(inside);
    let fit = match Fit::of(path, query) {
        Fit::Substring if Fit::of(name(), query) <= Fit::Prefix => Fit::Prefix,
        fit => fit,
    };
    let depth = inside.bytes().filter(|&byte| byte == b'/').count();
    // A folder that was just opened is listed in the order given.
    let is_listing = query.is_empty() || query.ends_with('/');
    (fit, (depth, if is_listing { 0 } else { path.len() }))
}
