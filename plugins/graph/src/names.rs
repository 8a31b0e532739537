//! Finds the entities that a text names. Stored keys come from [`keys`], so a change there needs a migration.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use harness_sdk::prelude::*;
use harness_seams::graph::{Entity, GraphStore, Lookup};
use harness_terms::{indexed, sought, tokens};

const MAX_KEYS: usize = 40;
const MAX_KEY_BYTES: usize = 400;
const MAX_QUERY_TOKENS: usize = 64;
const MAX_NAME_TOKENS: usize = 12;
/// Entities for one whole name, and for one word of a name.
const MAX_NAMESAKES: usize = 10;
const MAX_BY_WORD: usize = 100;
const MAX_MENTIONS: usize = 4;

fn whole(tokens: &[String]) -> String {
    format!("={}", tokens.join(" "))
}

/// Its name, id and aliases whole, and the terms of its name.
pub fn keys(entity: &Entity) -> Vec<String> {
    let aliases = entity
        .properties
        .iter()
        .filter(|(key, _)| ["alias", "aliases"].contains(&&*key.to_lowercase()));
    let aliases = aliases
        .flat_map(|(_, value)| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    let aliases = aliases.filter_map(Value::as_str).flat_map(|text| text.split([';', '|']));
    let names = [&*entity.name].into_iter().chain(aliases).map(|name| whole(&tokens(name)));
    let mut seen = BTreeSet::new();
    let all = [format!("#{}", entity.id)].into_iter().chain(names).chain(indexed(&entity.name));
    all.filter(|key| key != "=" && key.len() <= MAX_KEY_BYTES && seen.insert(key.clone()))
        .take(MAX_KEYS)
        .collect()
}

/// The candidates for each mention, in the text's order. An id comes first, then whole names, then parts of one.
pub async fn mentioned(store: &GraphStore, space: &str, text: &str) -> Result<Vec<Vec<Entity>>> {
    let find = async |keys: Vec<String>, limit: usize| {
        let mut found = store.find(Lookup::new(space, keys, limit)).await?;
        found.sort_by(|one, other| one.id.cmp(&other.id));
        Ok::<_, Error>(Vec::from_iter(
            found.into_iter().map(|entity| (self::keys(&entity), entity)),
        ))
    };
    let words = Vec::from_iter(tokens(text).into_iter().take(MAX_QUERY_TOKENS));
    let spans = (0..words.len()).flat_map(|start| {
        (start + 1..=words.len().min(start + MAX_NAME_TOKENS)).map(move |end| start..end)
    });
    // An entity called "A" or "Who" is meant only if that is all that was asked.
    let is_name = |span: &Range<usize>| {
        span.len() > 1 || sought(&format!("{} 0x", words[span.start])).len() > 1
    };
    let mut spans = Vec::from_iter(spans.filter(is_name).chain(Some(0..words.len())));
    // Within a sentence, a bare number is seldom an id.
    let ids = text
        .split_whitespace()
        .take(MAX_QUERY_TOKENS)
        .map(|word| word.trim_matches(|it: char| !it.is_alphanumeric()));
    let ids = ids.filter(|word| {
        word.len() > 1 && word.contains(char::is_alphabetic) && !sought(word).is_empty()
    });
    let (id, ids) = (format!("#{}", text.trim()), Vec::from_iter(ids.map(|id| format!("#{id}"))));
    let wanted =
        spans.iter().map(|span| whole(&words[span.clone()])).chain(ids.clone()).chain([id.clone()]);
    let found = find(Vec::from_iter(BTreeSet::from_iter(wanted)), MAX_NAMESAKES).await?;
    let having = |key: &String| {
        Vec::from_iter(
            found.iter().filter(|it| it.0.contains(key)).map(|it| it.1.clone()).take(MAX_NAMESAKES),
        )
    };

    if let exact @ [_] = having(&id).as_slice()
        && having(&whole(&words)).len() <= 1
    {
        return Ok(vec![exact.to_vec()]);
    }
    // The longest wins, so that "New York" does not also find "York".
    spans.sort_by_key(|span| std::cmp::Reverse(span.len()));
    let (mut mentions, mut is_taken) = (BTreeMap::new(), vec![false; words.len()]);
    for span in spans {
        let named = having(&whole(&words[span.clone()]));
        if !named.is_empty() && !is_taken[span.clone()].contains(&true) {
            is_taken[span.clone()].fill(true);
            mentions.insert(span.start, named);
        }
    }
    let mut mentions = Vec::from_iter(mentions.into_values());
    if mentions.is_empty() {
        mentions.extend(ids.iter().map(having).filter(|named| !named.is_empty()));
    }
    if mentions.is_empty() {
        let terms = sought(text);
        let mut found =
            find(terms.iter().take(MAX_QUERY_TOKENS).cloned().collect(), MAX_BY_WORD).await?;
        let shared = |keys: &[String]| terms.iter().filter(|term| keys.contains(term)).count();
        let most = found.iter().map(|(keys, _)| shared(keys)).max();
        found.retain(|(keys, _)| Some(shared(keys)) == most);
        found.sort_by_key(|(_, entity)| entity.name.len());
        mentions
            .extend(most.map(|_| found.into_iter().map(|it| it.1).take(MAX_NAMESAKES).collect()));
    }
    mentions.truncate(MAX_MENTIONS);
    Ok(mentions)
}
