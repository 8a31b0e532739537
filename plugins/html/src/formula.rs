//! Writes raised text and MathML on one line. Run together, ½ would read as 12 and 10² as 102.

/// Each element, with what comes before each of its children. A parenthesis closes it.
const MATH: [(&str, &[&str]); 7] = [
    ("mfrac", &["(", ")/("]),
    ("msup", &["", "^("]),
    ("msub", &["", "_("]),
    ("msubsup", &["", "_(", ")^("]),
    ("munderover", &["", "_(", ")^("]),
    ("msqrt", &["√("]),
    ("mroot", &["(", ")^(1/"]),
];

/// What stands before the child of `parent` that has this place, from 0.
pub(super) fn before_child(parent: &str, place: usize) -> &'static str {
    let marks = MATH.iter().find(|it| it.0 == parent).map(|it| it.1).unwrap_or_default();
    marks.get(place).copied().unwrap_or_default()
}

pub(super) fn open(name: &str, html: &mut String) {
    match name {
        "sup" => html.push('^'),
        // H₂O reads well enough, and is searched for, as H2O.
        "sub" if html.ends_with(|it: char| it.is_ascii_digit()) => html.push('_'),
        _ => {}
    }
}

/// Its content begins at `start`.
pub(super) fn close(name: &str, start: usize, html: &mut String) {
    let content = html.get(start..).unwrap_or_default().trim();
    let is_sum = || !content.contains('<') && content.chars().skip(1).any(|it| "+-−/".contains(it));
    if name == "sup" && is_sum() {
        html.insert(start, '(');
        html.push(')');
    } else if MATH.iter().any(|it| it.0 == name) {
        html.push(')');
    }
}
