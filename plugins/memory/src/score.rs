//! How well each item bears on a text. It does no I/O.

use std::collections::{BTreeSet, HashMap, HashSet};

use harness_sdk::Blob;
use harness_seams::memory::{Entry, Item, Recalled};
use harness_seams::vectors::{dot, unpack};
use harness_terms::sought;

use crate::entities::Mentions;

const VECTOR_WEIGHT: f64 = 0.6;
const KEYWORD_WEIGHT: f64 = 0.4;
/// With no word in common, a lower cosine is chance.
const MIN_COSINE: f64 = 0.35;
const MIN_RELEVANCE: f64 = 0.1;
const SINGLE_SHARE: f64 = 0.7;
const PARTICLES: &str = "的了是我你他她它们在有和不吗呢吧这那一个些只也都就要什么怎哪里很";
const HALF_LIFE_MS: f64 = 30.0 * 24.0 * 3_600_000.0;
/// So many of the best lead to their neighbours, which get this share of their relevance.
const HOPS_FROM: usize = 3;
const HOP_SHARE: f64 = 0.5;
/// An entity that more items mention links none of them.
const MAX_MENTIONS: usize = 10;

/// A query's.
pub struct Vector {
    pub model: String,
    pub vector: Blob,
}

impl Vector {
    pub fn comparable<'a>(&self, entry: &'a Entry) -> Option<&'a Blob> {
        entry
            .vector
            .as_ref()
            .filter(|it| entry.model == self.model && it.len() == self.vector.len())
    }
}

/// Importance, times recency, times frequency.
pub fn worth(item: &Item, now: u64) -> f64 {
    let age = now.saturating_sub(item.updated.max(item.used)) as f64;
    let recency = 0.5 + 0.5 * (-age / HALF_LIFE_MS).exp2();
    let frequency = (1.0 + 0.1 * f64::from(item.uses).ln_1p()).min(1.5);
    item.importance.max(0.01) * recency * frequency
}

/// Those that bear on it at all, and their neighbours, best first.
pub fn rank(entries: Vec<Entry>, text: &str, query: Option<&Vector>, now: u64) -> Vec<Recalled> {
    let asked = query.map(|query| unpack(&query.vector)).unwrap_or_default();
    let relevance = |(entry, keyword): (&Entry, f64)| {
        let own = query.and_then(|query| query.comparable(entry));
        let relevance = match own.map(|own| f64::from(dot(&asked, &unpack(own))).max(0.0)) {
            Some(cosine) if keyword > 0.0 || cosine >= MIN_COSINE => {
                VECTOR_WEIGHT * cosine + KEYWORD_WEIGHT * keyword
            }
            _ => keyword,
        };
        (if relevance < MIN_RELEVANCE { 0.0 } else { relevance }, String::new())
    };
    let mut relevances =
        Vec::from_iter(entries.iter().zip(keywords(&entries, text)).map(relevance));
    hop(&entries, &mut relevances);
    let found = entries.into_iter().zip(relevances).filter(|(_, (relevance, _))| *relevance > 0.0);
    let mut found = Vec::from_iter(found.map(|(Entry { item, .. }, (relevance, via))| {
        let score = relevance * worth(&item, now);
        Recalled::new(item, score).via(via)
    }));
    found.sort_by(|one, other| {
        other.score.total_cmp(&one.score).then(other.item.updated.cmp(&one.item.updated))
    });
    found
}

/// What a text is about, each term with its share. An item is short, and many a Chinese word has one character, so
/// single ones count here too.
pub fn terms(text: &str) -> Vec<(String, f64)> {
    // Nearly every item speaks of the user.
    let text = ["The user's", "The user", "User", "用户"]
        .iter()
        .find_map(|it| text.strip_prefix(it))
        .unwrap_or(text);
    let text = text.replace(|it| PARTICLES.contains(it), " ");
    let singles =
        BTreeSet::from_iter(text.chars().filter(|it| ('一'..='鿿').contains(it)).map(String::from));
    let longer = Vec::from_iter(sought(&text).into_iter().filter(|term| !singles.contains(term)));
    longer
        .into_iter()
        .map(|term| (term, 1.0))
        .chain(singles.into_iter().map(|term| (term, SINGLE_SHARE)))
        .collect()
}

/// The weight of the terms in common, as a share of the query's or the item's, whichever is less. So
/// a long prompt still finds a short item. Rare terms weigh more.
fn keywords(entries: &[Entry], text: &str) -> Vec<f64> {
    let all = Vec::from_iter(entries.iter().map(|entry| terms(&entry.item.text)));
    let mut counts = HashMap::<&str, f64>::new();
    all.iter().flatten().for_each(|(term, _)| *counts.entry(term).or_default() += 1.0);
    let weight = |(term, share): &(String, f64)| {
        share * (entries.len() as f64 / counts.get(term.as_str()).unwrap_or(&1.0)).ln_1p()
    };
    let asked = terms(text);
    let (asked_weight, asked) = (
        asked.iter().map(weight).sum::<f64>(),
        HashSet::<&String>::from_iter(asked.iter().map(|it| &it.0)),
    );
    let share = |own: &Vec<(String, f64)>| match own
        .iter()
        .filter(|it| asked.contains(&it.0))
        .map(weight)
        .sum::<f64>()
    {
        0.0 => 0.0,
        common => (common / asked_weight.min(own.iter().map(weight).sum())).min(1.0),
    };
    all.iter().map(share).collect()
}

/// One hop only: what it raises leads nowhere itself.
fn hop(entries: &[Entry], relevances: &mut [(f64, String)]) {
    let mut best =
        Vec::from_iter(relevances.iter().map(|it| it.0).enumerate().filter(|it| it.1 > 0.0));
    if best.is_empty() {
        return;
    }
    best.sort_by(|one, other| other.1.total_cmp(&one.1));
    let texts = Vec::from_iter(entries.iter().map(|entry| Mentions::of(&entry.item.text)));
    let known = BTreeSet::from_iter(entries.iter().flat_map(|entry| &entry.item.entities));
    for (from, relevance) in best.into_iter().take(HOPS_FROM) {
        for entity in known.iter().filter(|entity| texts[from].has(entity)) {
            let linked = Vec::from_iter((0..texts.len()).filter(|at| texts[*at].has(entity)));
            for &to in linked.iter().filter(|_| linked.len() <= MAX_MENTIONS) {
                if relevances[to].0 < relevance * HOP_SHARE {
                    relevances[to] = (relevance * HOP_SHARE, (*entity).clone());
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use harness_seams::memory::Kind;
    use harness_seams::vectors::pack;

    use super::*;

    #[test]
    fn one_character_words_are_found_and_the_word_user_finds_nothing() {
        let texts = ["用户养了一只猫", "用户喜欢喝茶", "用户住在北京", "The user likes jazz"];
        let entries =
            Vec::from_iter(texts.map(|text| Entry::new(Item::new(text, Kind::Fact, text))));
        for (query, expected) in [
            ("我的猫最近不吃东西怎么办", texts[0]),
            ("推荐一些茶", texts[1]),
            ("我住哪里", texts[2]),
            ("修复用户登录的问题", ""),
            ("Add a user table", ""),
        ] {
            assert_eq!(
                String::from_iter(
                    rank(entries.clone(), query, None, 0).into_iter().map(|it| it.item.text)
                ),
                expected
            );
        }
    }

    #[test]
    fn a_score_is_the_blend_times_importance_recency_and_frequency() {
        let now = HALF_LIFE_MS as u64;
        let item = Item::new("a", Kind::Fact, "red apples grow").importance(0.8).uses(3_u32);
        let entries = vec![Entry::new(item).model("m").vector(pack(&[0.6, 0.8]))];
        let factors = 0.8 * 0.75 * (1.0 + 0.1 * 4_f64.ln());
        for (model, relevance) in [("m", 0.6 * 0.6 + 0.4 * 0.5), ("another", 0.5)] {
            let query = Vector { model: model.into(), vector: pack(&[1.0, 0.0]) };
            let found = rank(entries.clone(), "red pears", Some(&query), now);
            assert!((found[0].score - relevance * factors).abs() < 1e-6, "{found:?}");
        }
    }
}
