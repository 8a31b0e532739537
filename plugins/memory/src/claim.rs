//! Whether two texts say the same, or contradict each other, judged with no model. A wrong "yes" loses
//! a fact, so only the plainest cases count. The others are for extraction to find.

use harness_terms::{stem, tokens};

const IDLE: &str = "a an the please that do does did now currently actually anymore";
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
/// Each is followed by a name, of which there is one at a time.
const VERBS: [&str; 5] = [" live in ", " lives in ", " work at ", " works at ", "住在"];
const COPULAS: [&str; 3] = [" is ", " = ", "是"];
/// A subject with one of these words has one value at a time.
const SOLE: &str = "favourite favorite preferred default current 最喜欢 默认 名字 编辑器 端口";
/// So has one that ends in one of these.
const SOLE_NOUNS: &str = "name editor shell browser database port host url version region branch timezone zone email address \
    birthday manager owner lead deadline limit budget timeout";
const STATES: &str = "slow fast large small big old new up down open public private empty full secret wrong broken away busy";
const MAX_VALUE_TOKENS: usize = 4;

pub struct Claim {
    /// Without the negations.
    words: Vec<Word>,
    /// Where in those the negations were.
    negations: Vec<usize>,
    /// A subject that has one value at a time, and whether this one is a number.
    slot: Option<(Vec<Word>, bool)>,
}

/// Its ending counts only if it has a capital, since Williams is not William.
struct Word {
    whole: String,
    stem: String,
    is_name: bool,
}

impl Word {
    fn new(word: &str, capitalised: &[String]) -> Self {
        let is_name = capitalised.iter().any(|it| it == word);
        Self { whole: word.into(), stem: stem(word), is_name }
    }
}

impl PartialEq for Word {
    fn eq(&self, other: &Self) -> bool {
        match self.is_name || other.is_name {
            true => self.whole == other.whole,
            false => self.stem == other.stem,
        }
    }
}

fn runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric())
}

fn capitalised(text: &str) -> Vec<String> {
    runs(text).filter(|run| run.starts_with(char::is_uppercase)).flat_map(tokens).collect()
}

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

/// A flag, a number, an operator and a name such as `C++` stay as they are written.
fn words(text: &str) -> Vec<String> {
    let part = |part: &str| {
        let bare = part
            .trim_start_matches(|it| "(\"“`'".contains(it))
            .trim_end_matches(|it| ".,;:!?)\"”`'。，！？".contains(it));
        let has_sign = bare.contains(|it: char| !it.is_alphanumeric() && !"'’-，。、".contains(it));
        let is_exact = has_sign
            || bare.starts_with('-')
            || bare.contains('-') && bare.contains(char::is_numeric);
        if is_exact { vec![bare.to_owned()] } else { tokens(bare) }
    };
    text.replace("no longer", "not").split(' ').flat_map(part).collect()
}

impl Claim {
    pub fn of(text: &str) -> Self {
        let mut claim = Self { words: Vec::new(), negations: Vec::new(), slot: None };
        let (all, names) = (words(text), capitalised(text));
        for (at, word) in all.iter().enumerate() {
            let whole = |word: &str| CONTRACTED.iter().find(|it| it.0 == word).map(|it| it.1);
            let word = whole(word)
                .filter(|_| all.get(at + 1).is_some_and(|next| next == "t"))
                .unwrap_or(word);
            let is_contraction = at > 0 && (all[at - 1].ends_with('n'));
            // As in "plan A", where it is a name.
            let is_letter = word == "a" && (text.contains(" A") || at + 1 == all.len());
            // As in "warehouse AN".
            let is_code = || word.len() > 1 && runs(text).any(|run| run == word.to_uppercase());
            if has(NEGATIONS, word) && (word != "t" || is_contraction) {
                claim.negations.push(claim.words.len());
            } else if is_letter || !has(IDLE, word) || is_code() {
                claim.words.push(Word::new(word, &names));
            }
        }
        claim.slot = slot(text).filter(|_| claim.negations.is_empty());
        claim
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.words == other.words && self.negations == other.negations
    }

    /// Whether this only adds words to the other, and no number.
    pub fn adds_to(&self, other: &Self) -> bool {
        let (short, long) = (other, self);
        let numbers = |claim: &Self| {
            claim.words.iter().filter(|it| it.stem.contains(char::is_numeric)).count()
        };
        let mut rest = long.words.iter();
        short.words.iter().all(|word| rest.any(|it| it == word))
            && (numbers(short), short.negations.len()) == (numbers(long), long.negations.len())
    }

    /// Ask only if they are not the same.
    pub fn contradicts(&self, other: &Self) -> bool {
        self.words == other.words || self.slot.is_some() && self.slot == other.slot
    }
}

fn slot(text: &str) -> Option<(Vec<Word>, bool)> {
    let names = capitalised(text);
    let link = VERBS.iter().chain(&COPULAS).find(|link| text.contains(**link))?;
    let (subject, value) = text.split_once(link)?;
    let value = value.strip_prefix("now ").unwrap_or(value).trim_end_matches(['.', '。']);
    let subject = subject.strip_suffix(" now").unwrap_or(subject).to_lowercase();
    let is_sole = SOLE
        .split(' ')
        .any(|it| if it.is_ascii() { has(&subject, it) } else { subject.contains(it) })
        || subject.rsplit(' ').next().is_some_and(|noun| has(SOLE_NOUNS, noun));
    let is_name = value.split(' ').all(|word| !word.starts_with(char::is_lowercase))
        && tokens(value).len() <= MAX_VALUE_TOKENS;
    // As "protected", "failing" and "slow" do, which say how it is and not what.
    let describes = value.len() > 4 && ["ed", "ing", "ble"].iter().any(|it| value.ends_with(it))
        || has(STATES, value);
    let is_value = is_name || !VERBS.contains(link) && !value.contains(' ') && !describes;
    let subject = words(&format!("{subject}{link}"))
        .into_iter()
        .filter(|word| word != "the")
        .map(|word| Word::new(&word, &names));
    ((is_sole || VERBS.contains(link)) && is_value && !value.contains(", "))
        .then(|| (subject.collect(), value.starts_with(char::is_numeric)))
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
            ("The user is Canadian", "The user is CTO of Acme", ""),
            ("用户是Python开发者", "用户是CTO", ""),
            ("My friend is Alice", "My friend is Bob", ""),
            ("The default branch is main", "The default branch is protected", ""),
            ("The user's name is Ada", "The user's name is pronounced AY-da", ""),
            ("Our database is Postgres", "Our database is slow", ""),
            ("I work at Google", "I work at night", ""),
            ("Run git branch -d", "Run git branch -D", ""),
            ("Wait 1.5 s if x != y", "Wait 1-5 s if x = y", ""),
            ("I prefer longer answers", "I prefer answers", ""),
            ("I like cats", "I like dogs", ""),
            ("I write C", "I write C++", ""),
            ("Keep it at 5", "Keep it at -5", ""),
            ("Use plan A first", "Use plan first", ""),
            ("Room 1 is on floor 1", "Room 2 is on floor 2", ""),
            ("Ship it to warehouse AN", "Ship it to warehouse DO", ""),
            ("Our contact is Anders", "Our contact is Ander", ""),
            ("Customer Williams is blocked", "Customer William is not blocked", ""),
            ("Williams lives in Paris", "William lives in Oslo", ""),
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
