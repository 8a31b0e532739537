//! Whether two texts say the same, or contradict each other, judged with no model. A wrong "yes" loses
//! a fact, so only the plainest cases count. The others are for extraction to find.

use harness_terms::{stem, tokens};

const IDLE: &str = "a an the please that do does now currently actually anymore longer";
const NEGATIONS: &str = "not no never t cannot 不 没 别";
/// What stands before the `t` of a contraction.
const CONTRACTED: [(&str, &str); 6] = [
    ("don", "do"),
    ("doesn", "do"),
    ("isn", "is"),
    ("aren", "are"),
    ("won", "will"),
    ("can", "can"),
];
/// Each ends a subject that has one value at a time, whatever that looks like.
const VERBS: [&str; 7] =
    [" live in ", " lives in ", " work at ", " works at ", " is called ", " is named ", "住在"];
const COPULAS: [&str; 3] = [" is ", " = ", "是"];
/// A subject with one of these has one value at a time too.
const SOLE: [&str; 9] =
    ["favourite", "favorite", "preferred", "default", "current", "name", "最喜欢", "默认", "名字"];
const DEFINITE: [&str; 7] = ["the ", "my ", "our ", "their ", "user ", "我", "用户"];
const MAX_VALUE_TOKENS: usize = 4;

pub struct Claim {
    /// Without the negations.
    words: Vec<String>,
    /// Where in those the negations were.
    negations: Vec<usize>,
    /// A subject and the shape of its value.
    slot: Option<(Vec<String>, Shape)>,
}

#[derive(PartialEq)]
enum Shape {
    Any,
    Number,
    Name,
}

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

/// With the signs that tell `C` from `C++`, `-5` from `5`, and `<` from `>`.
fn words(text: &str) -> Vec<String> {
    let part = |part: &str| {
        let is_sign = |(at, it): &(usize, char)| {
            *it == '-' && *at == 0
                || !it.is_alphanumeric() && !".,;:!?'’\"“”`()-。，！？、".contains(*it)
        };
        tokens(part)
            .into_iter()
            .chain(part.char_indices().filter(is_sign).map(|it| it.1.into()))
            .collect::<Vec<_>>()
    };
    text.split(' ').flat_map(part).collect()
}

impl Claim {
    pub fn of(text: &str) -> Self {
        let mut claim = Self { words: Vec::new(), negations: Vec::new(), slot: None };
        let all = words(text);
        for (at, word) in all.iter().enumerate() {
            let whole = |word: &str| CONTRACTED.iter().find(|it| it.0 == word).map(|it| it.1);
            let word = whole(word)
                .filter(|_| all.get(at + 1).is_some_and(|next| next == "t"))
                .unwrap_or(word);
            let is_contraction = at > 0 && (all[at - 1].ends_with('n'));
            // As in "plan A", where it is a name.
            let is_letter = word == "a" && (text.contains(" A") || at + 1 == all.len());
            if has(NEGATIONS, word) && (word != "t" || is_contraction) {
                claim.negations.push(claim.words.len());
            } else if is_letter || !has(IDLE, word) {
                claim.words.push(stem(word));
            }
        }
        claim.slot = slot(text).filter(|_| claim.negations.is_empty());
        claim
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.words == other.words && self.negations == other.negations
    }

    /// Whether one only adds words to the other, and no number.
    pub fn nests(&self, other: &Self) -> bool {
        let (short, long) =
            if self.words.len() < other.words.len() { (self, other) } else { (other, self) };
        let numbers =
            |claim: &Self| claim.words.iter().filter(|it| it.contains(char::is_numeric)).count();
        let mut rest = long.words.iter();
        short.words.iter().all(|word| rest.any(|it| it == word))
            && (numbers(short), short.negations.len()) == (numbers(long), long.negations.len())
    }

    /// Ask only if they are not the same.
    pub fn contradicts(&self, other: &Self) -> bool {
        self.words == other.words || self.slot.is_some() && self.slot == other.slot
    }
}

fn slot(text: &str) -> Option<(Vec<String>, Shape)> {
    let link = VERBS.iter().chain(&COPULAS).find(|link| text.contains(**link))?;
    let (subject, value) = text.split_once(link)?;
    let value = value.strip_prefix("now ").unwrap_or(value);
    let subject = subject.strip_suffix(" now").unwrap_or(subject).to_lowercase().replace('’', "'");
    let is_definite = DEFINITE.iter().any(|it| subject.starts_with(it)) || subject.contains("'s ");
    let is_sole =
        SOLE.iter().any(|it| if it.is_ascii() { has(&subject, it) } else { subject.contains(it) });
    let shape = match value.chars().find(|it| it.is_alphanumeric())? {
        _ if tokens(value).len() > MAX_VALUE_TOKENS || value.contains(", ") => return None,
        _ if VERBS.contains(link) || is_sole => Shape::Any,
        _ if is_definite && value.contains(char::is_numeric) && !value.contains(' ') => {
            Shape::Number
        }
        first if is_definite && first.is_uppercase() => Shape::Name,
        _ => return None,
    };
    let subject = words(&format!("{subject}{link}")).into_iter().filter(|word| word != "the");
    Some((subject.map(|word| stem(&word)).collect(), shape))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_cases_merge_or_supersede() {
        for (one, other, verdict) in [
            ("The user prefers tabs.", "user prefer TABS", "same"),
            ("I don't like jazz", "I do not like jazz", "same"),
            ("我喜欢喝茶。", "我喜欢喝茶", "same"),
            ("I like jazz", "I don't like jazz anymore", "contradicts"),
            ("我喜欢喝茶", "我不喜欢喝茶", "contradicts"),
            ("The staging port is 8080", "The staging port is now 9090.", "contradicts"),
            (
                "The user's favourite colour is blue",
                "The user's favourite colour is green",
                "contradicts",
            ),
            ("Our database is Postgres", "Our database is MySQL", "contradicts"),
            ("Ada lives in Paris", "Ada now lives in Oslo", "contradicts"),
            ("我住在北京", "我住在上海", "contradicts"),
            ("Ada lives in Paris", "Bob lives in Oslo", ""),
            ("Ada manages Bob", "Bob manages Ada", ""),
            ("Ada is Canadian", "Ada is CTO", ""),
            ("The build is slow", "The build is reproducible", ""),
            ("The server is 2 years old", "The server is 10.0.0.1", ""),
            ("I like cats", "I like dogs", ""),
            ("I write C", "I write C++", ""),
            ("Keep it at 5", "Keep it at -5", ""),
            ("Use plan A first", "Use plan first", ""),
            ("Room 1 is on floor 1", "Room 2 is on floor 2", ""),
            ("Deploy before noon", "Deploy after noon", ""),
        ] {
            let (new, old) = (Claim::of(one), Claim::of(other));
            let found = if new.is_same(&old) {
                "same"
            } else if new.contradicts(&old) {
                "contradicts"
            } else {
                ""
            };
            assert_eq!(found, verdict, "{one} / {other}");
        }
    }
}
