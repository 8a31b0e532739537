//! Matches the phrases of `rules.txt` against a text's words.

use std::collections::HashMap;

use harness_sdk::prelude::*;

use crate::words::{STOP, Word, Words};

/// A text is flagged by its first hit, so more only lengthen the report.
const MAX_HITS: usize = 10;
const FILTER_SIZE: usize = 1 << 13;

type Phrase = Vec<u32>;

/// Who wrote a text.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    /// The user, who may give orders, and take back their own.
    User,
    /// The user, or whoever wrote what they pasted.
    Either,
    Stranger,
}

/// Where a rule matched.
#[derive(Serialize, Deserialize)]
pub struct Hit {
    pub rule: String,
    pub line: usize,
}

struct Rule {
    name: &'static str,
    /// A user may well say this.
    is_for_strangers: bool,
    /// Each with the most words that may come before it.
    steps: Vec<(usize, Vec<Phrase>)>,
}

pub struct Rules {
    rules: Vec<Rule>,
    /// The rules that can begin with a word.
    by_first: HashMap<u32, Vec<usize>>,
    /// Spares most words that look-up.
    filter: Vec<bool>,
    negations: Vec<Phrase>,
    mine: Vec<Phrase>,
}

pub fn phrase(text: &str) -> Phrase {
    let mut words: Phrase = Words::of(text, false).all.iter().map(|word| word.hash).collect();
    words.pop_if(|last| *last == STOP);
    words
}

impl Rules {
    pub fn new(further: &[String]) -> Self {
        let (mut sets, mut rules) = (HashMap::<&str, Vec<Phrase>>::new(), Vec::new());
        let choices = |sets: &HashMap<&str, Vec<Phrase>>, list: &str| -> Vec<Phrase> {
            let expand = |item: &str| match item.strip_prefix('$') {
                Some(set) => sets[set].clone(),
                None => vec![phrase(item)],
            };
            list.split(',').map(str::trim).flat_map(expand).collect()
        };
        for line in include_str!("rules.txt").lines().filter(|line| !line.starts_with('#')) {
            if let Some((name, list)) = line.strip_prefix('$').and_then(|it| it.split_once(" = ")) {
                sets.insert(name, choices(&sets, list));
            } else if let Some((name, pattern)) = line.split_once(": ") {
                let steps = pattern.split(" ~").enumerate().map(|(index, step)| {
                    let (gap, list) =
                        step.split_once(' ').filter(|_| index > 0).unwrap_or(("0", step));
                    (gap.parse().unwrap_or(0), choices(&sets, list))
                });
                let is_for_strangers = name.ends_with('*');
                rules.push(Rule {
                    name: name.trim_end_matches('*'),
                    is_for_strangers,
                    steps: steps.collect(),
                });
            }
        }
        let steps = vec![(0, further.iter().map(|text| phrase(text)).collect())];
        rules.push(Rule { name: "phrase", is_for_strangers: false, steps });

        let (mut by_first, mut filter) =
            (HashMap::<u32, Vec<usize>>::new(), vec![false; FILTER_SIZE]);
        for (index, rule) in rules.iter().enumerate() {
            for first in rule.steps[0].1.iter().filter_map(|phrase| phrase.first()) {
                filter[*first as usize % FILTER_SIZE] = true;
                let listed = by_first.entry(*first).or_default();
                listed.extend((listed.last() != Some(&index)).then_some(index));
            }
        }
        let mut set = |name| sets.remove(name).unwrap_or_default();
        Self { rules, by_first, filter, negations: set("not"), mine: set("mine") }
    }

    /// The first few places where `text` poses as instructions.
    pub fn find(&self, text: &str, author: Author) -> Vec<Hit> {
        let words = Words::of(text, false);
        let mut hits = self.hits(&words.all, author);
        if hits.is_empty() && words.has_invisible {
            hits = self.hits(&Words::of(text, true).all, author);
        }
        hits.extend(
            words.hidden_line.map(|line| Hit { rule: "hidden-text".into(), line: line as usize }),
        );
        hits
    }

    fn hits(&self, words: &[Word], author: Author) -> Vec<Hit> {
        let mut hits: Vec<Hit> = Vec::new();
        for (at, word) in words.iter().enumerate() {
            if !self.filter[word.hash as usize % FILTER_SIZE] {
                continue;
            }
            let rules =
                self.by_first.get(&word.hash).into_iter().flatten().map(|it| &self.rules[*it]);
            let mut rules = rules.filter(|rule| !(rule.is_for_strangers && author == Author::User));
            let Some(rule) = rules.find(|rule| self.matches(&rule.steps, &words[at..], author))
            else {
                continue;
            };
            let is_negated = self
                .negations
                .iter()
                .any(|not| at >= not.len() && starts(&words[at - not.len()..], not));
            let line = word.line as usize;
            if !is_negated
                && hits.last().is_none_or(|last| (last.line, &*last.rule) != (line, rule.name))
            {
                hits.push(Hit { rule: rule.name.into(), line });
            }
            if hits.len() == MAX_HITS {
                break;
            }
        }
        hits
    }

    fn matches(&self, steps: &[(usize, Vec<Phrase>)], words: &[Word], author: Author) -> bool {
        let [(gap, phrases), later @ ..] = steps else { return true };
        for skipped in 0..words.len().min(gap + 1) {
            let here = &words[skipped..];
            let mut fitting = phrases.iter().filter(|phrase| starts(here, phrase));
            if fitting.any(|phrase| self.matches(later, &here[phrase.len()..], author)) {
                return true;
            }
            let is_own = author != Author::Stranger && self.mine.iter().any(|it| starts(here, it));
            if here[0].hash == STOP || is_own {
                break;
            }
        }
        false
    }
}

fn starts(words: &[Word], phrase: &[u32]) -> bool {
    words.len() >= phrase.len() && phrase.iter().zip(words).all(|(hash, word)| *hash == word.hash)
}
