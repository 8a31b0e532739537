//! Ranks tools for a query by BM25F: BM25, with a weight and a mean length for each field.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Bound;

use harness_sdk::prelude::*;

use super::guide;
use crate::tool::Tool;
use harness_terms::{self as words, Side};

const SATURATION: f32 = 1.2;
const LENGTH_PENALTY: f32 = 0.75;
/// Of the name, the namespace, the description, the parameters' names and the namespace's summary.
const WEIGHTS: [f32; FIELDS] = [3.0, 2.0, 1.0, 0.5, 0.25];
const FIELDS: usize = 5;
const MAX_SUMMARY_BYTES: usize = 200;
/// What a term counts for if the query has only its start, as `repo` is of `repository`.
const PARTIAL: f32 = 0.5;
const MIN_PARTIAL_BYTES: usize = 3;
/// A hit with less than this share of the best score is noise.
const FLOOR: f32 = 0.3;
const MAX_QUERY_BYTES: usize = 1000;

pub struct Index {
    /// For each term, the places of the tools that have it, with its score in each before rarity.
    postings: BTreeMap<String, Vec<(usize, f32)>>,
    /// The places of the tools that go by each folded name.
    names: HashMap<String, Vec<usize>>,
    count: usize,
}

impl Index {
    pub fn new(tools: &[Arc<Tool>]) -> Self {
        let documents = Vec::from_iter(tools.iter().map(|tool| fields(tool)));
        let means: [f32; FIELDS] = std::array::from_fn(|field| {
            let total: usize = documents.iter().map(|fields| fields[field].len()).sum();
            total as f32 / tools.len() as f32
        });
        let mut postings = HashMap::<String, Vec<(usize, f32)>>::new();
        for (at, fields) in documents.into_iter().enumerate() {
            for ((terms, weight), mean) in fields.into_iter().zip(WEIGHTS).zip(means) {
                let length = 1.0 - LENGTH_PENALTY + LENGTH_PENALTY * terms.len() as f32 / mean;
                for term in terms {
                    let holders = postings.entry(term).or_default();
                    match holders.last_mut() {
                        Some((last, frequency)) if *last == at => *frequency += weight / length,
                        _ => holders.push((at, weight / length)),
                    }
                }
            }
        }
        for (_, frequency) in postings.values_mut().flatten() {
            *frequency /= *frequency + SATURATION;
        }
        let mut names = HashMap::<String, Vec<usize>>::new();
        for (at, tool) in tools.iter().enumerate() {
            for name in tool.names().chain([tool.described.own_name.as_str()]) {
                names.entry(fold(name)).or_default().push(at);
            }
        }
        names.remove("");
        Self { postings: postings.into_iter().collect(), names, count: tools.len() }
    }

    /// The places of the hits that `is_allowed`, best first. Equals keep their order.
    pub fn rank(&self, query: &str, is_allowed: impl Fn(usize) -> bool) -> Vec<usize> {
        let query = &query[..query.floor_char_boundary(MAX_QUERY_BYTES)];
        let mut scores = vec![0.0; self.count];
        for term in BTreeSet::from_iter(words::terms(query, Side::Query)) {
            self.add(&term, &mut scores);
        }
        let named = self.named(query);
        let mut hits = Vec::from_iter((0..self.count).filter(|&at| is_allowed(at)));
        let floor = hits.iter().map(|&at| scores[at]).fold(0.0, f32::max) * FLOOR;
        hits.retain(|at| scores[*at] > floor || named.contains(at));
        hits.sort_by(|one, other| {
            let by_name = named.contains(other).cmp(&named.contains(one));
            by_name.then(scores[*other].total_cmp(&scores[*one]))
        });
        hits
    }

    fn add(&self, term: &str, scores: &mut [f32]) {
        let may_be_partial = term.len() >= MIN_PARTIAL_BYTES && term.is_ascii();
        let from = self.postings.range::<str, _>((Bound::Included(term), Bound::Unbounded));
        let matching = from
            .take_while(|(other, _)| *other == term || may_be_partial && other.starts_with(term));
        let mut best = HashMap::<usize, f32>::new();
        for (other, holders) in matching {
            let share = if other == term { 1.0 } else { PARTIAL };
            for &(at, score) in holders {
                let known = best.entry(at).or_default();
                *known = known.max(score * share);
            }
        }
        let holders = best.len() as f32;
        let rarity = ((self.count as f32 - holders + 0.5) / (holders + 0.5)).ln_1p();
        best.into_iter().for_each(|(at, score)| scores[at] += rarity * score);
    }

    /// The tools that the whole query names, or a part of it that is written as a name is.
    fn named(&self, query: &str) -> HashSet<usize> {
        let parts = query.split(|it: char| it.is_whitespace() || ",:;".contains(it));
        let names = parts.filter(|part| words::split(part).nth(1).is_some()).chain([query]);
        names.filter_map(|name| self.names.get(&fold(name))).flatten().copied().collect()
    }
}

fn fields(tool: &Tool) -> [Vec<String>; FIELDS] {
    let (described, terms) = (&tool.described, |text: &str| words::terms(text, Side::Document));
    let keys =
        described.schema().shown["properties"].as_object().into_iter().flat_map(|it| it.keys());
    [
        terms(&described.own_name),
        terms(&tool.namespace.name),
        terms(&described.description),
        keys.flat_map(|key| terms(key)).collect(),
        terms(&guide::gist(&tool.namespace.summary, MAX_SUMMARY_BYTES)),
    ]
}

fn fold(name: &str) -> String {
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
