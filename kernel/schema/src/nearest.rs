//! Guesses what a misspelt word was meant to be.

/// The candidate that `word` is most likely a slip for, if any is close.
///
/// Differences of case, `-`/`_` and camelCase cost nothing. Beyond those, one edit is allowed for
/// every three characters. The earliest candidate wins a tie.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = fold(word);
    let length = word.chars().count();
    let distance = |candidate: &str| {
        let candidate = fold(candidate);
        let other = candidate.chars().count();
        let allowed = length.max(other) / 3;
        // The lengths alone rule out most, and spare a huge word the quadratic comparison.
        (length.abs_diff(other) <= allowed)
            .then(|| strsim::osa_distance(&word, &candidate))
            .filter(|&distance| distance <= allowed)
    };
    let close =
        candidates.into_iter().filter_map(|candidate| Some((distance(candidate)?, candidate)));
    close.min_by_key(|&(distance, _)| distance).map(|(_, candidate)| candidate)
}

fn fold(word: &str) -> String {
    word.chars().filter(|c| !matches!(c, '-' | '_')).flat_map(char::to_lowercase).collect()
}
