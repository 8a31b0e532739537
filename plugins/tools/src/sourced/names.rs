//! Gives each sourced tool a name and a full name that every model API takes and no other tool has.
//!
//! A prefix never holds the separator or ends in `_`, and a short name never holds it. So the first
//! separator in any sourced name ends that tool's own prefix, and a rule for `SERVER__NAME` or
//! `SERVER__*` can't be met by another server's tool.

use foldhash::{HashMap, HashSet};
use harness_seams::tools::{FOREIGN_PREFIX, NAMESPACE_SEPARATOR};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const MAX_NAME: usize = 64;
/// Leaves room for the separator, a few letters and a hash.
const MAX_PREFIX: usize = 48;
/// `_` and eight digits.
const HASH_LENGTH: usize = 9;

pub struct Named {
    pub name: String,
    pub full_name: String,
    /// The short name that it lost to another sourced tool.
    pub contested: Option<String>,
    pub notes: Vec<String>,
}

/// Takes each namespace with its tools' own names, all in order. Gives its prefix and their names.
pub fn settle(sets: &[(&str, Vec<&str>)], reserved: &HashSet<&str>) -> Vec<(String, Vec<Named>)> {
    let namespaces: Vec<&str> = sets.iter().map(|(namespace, _)| *namespace).collect();
    let prefixes = distinct(&namespaces, MAX_PREFIX, prefix, |_| false);
    let shorts: Vec<Vec<String>> =
        sets.iter().map(|(_, own)| distinct(own, MAX_NAME, short, |_| false)).collect();
    let mut claims = HashMap::<&str, usize>::default();
    shorts.iter().flatten().for_each(|short| *claims.entry(short).or_default() += 1);

    let name = |own: &str, short: &String, full_name: String| {
        let is_contested = claims.get(short.as_str()).is_some_and(|&count| count > 1);
        let (lost, contested) = if reserved.contains(short.as_str()) {
            (Some("is a native tool's"), None)
        } else if short.contains(NAMESPACE_SEPARATOR) {
            (Some("could pass for another tool's full name"), None)
        } else if is_contested {
            (Some("is also that of a tool from elsewhere"), Some(short.clone()))
        } else {
            (None, None)
        };
        let mut notes = Vec::new();
        if own != short {
            notes.push(format!("its own name, `{own:.200}`, is not one that every model takes"));
        }
        notes.extend(lost.map(|why| format!("it goes by its full name, since `{short}` {why}")));
        let name = if lost.is_some() { &full_name } else { short }.clone();
        Named { name, full_name, contested, notes }
    };
    let settled = sets.iter().zip(&shorts).zip(prefixes).map(|(((_, own), shorts), prefix)| {
        let full = |tail: &str| [&prefix, NAMESPACE_SEPARATOR, tail].concat();
        let is_reserved = |tail: &str| reserved.contains(full(tail).as_str());
        let tails = distinct(own, MAX_NAME - full("").len(), legal_characters, is_reserved);
        let named = own.iter().zip(shorts).zip(tails);
        let named = named.map(|((own, short), tail)| name(own, short, full(&tail))).collect();
        (prefix, named)
    });
    settled.collect()
}

/// Names that need no change come first, so that none is displaced by one that is changed into it.
fn distinct(
    names: &[&str],
    limit: usize,
    tidy: fn(&str) -> String,
    is_reserved: impl Fn(&str) -> bool,
) -> Vec<String> {
    let mut given: Vec<String> = names.iter().map(|name| tidy(name)).collect();
    let mut order: Vec<usize> = (0..names.len()).collect();
    order.sort_by_key(|&at| given[at] != names[at]);
    let mut taken = HashSet::with_capacity_and_hasher(names.len(), Default::default());
    for at in order {
        let (own, name) = (names[at], &mut given[at]);
        let mut take = |name: &String| !is_reserved(name) && taken.insert(name.clone());
        // Other scripts leave too little to tell such names apart, now or when one more comes.
        let is_whole = own.is_ascii() && (1..=limit).contains(&name.len());
        if !(is_whole && take(name)) {
            let stem = name[..name.len().min(limit - HASH_LENGTH)].trim_end_matches('_');
            // Seeded by place from the second try on, so that many of one name are settled quickly.
            let seeds = std::iter::once(0).chain((at as u64) << 32..);
            let mut hashed = seeds.map(|seed| {
                format!("{stem}_{:08x}", xxh3_64_with_seed(own.as_bytes(), seed) as u32)
            });
            *name = hashed.find(take).unwrap_or_default();
        }
    }
    given
}

/// Each run of other characters becomes one `_`.
fn legal_characters(name: &str) -> String {
    let is_illegal = |it: char| !it.is_ascii_alphanumeric() && it != '_' && it != '-';
    if !name.bytes().any(|byte| is_illegal(byte.into())) {
        return name.into();
    }
    Vec::from_iter(name.split(is_illegal).filter(|part| !part.is_empty())).join("_")
}

/// Gemini takes no name that begins with a digit or a dash.
fn short(name: &str) -> String {
    let name = legal_characters(name);
    if name.starts_with(|it: char| it == '-' || it.is_ascii_digit()) {
        return format!("_{name}");
    }
    name
}

fn prefix(namespace: &str) -> String {
    let legal = legal_characters(namespace);
    let prefix = short(&Vec::from_iter(legal.split('_').filter(|part| !part.is_empty())).join("_"));
    let is_foreign = FOREIGN_PREFIX.strip_suffix(NAMESPACE_SEPARATOR) == Some(&prefix);
    if is_foreign { format!("_{prefix}") } else { prefix }
}
