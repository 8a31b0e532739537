//! Finds the entities that a text names. Stored keys come from [`keys`], so a change there needs a migration.

use std::collections::{BTreeMap, BTreeSet};

use harness_sdk::prelude::*;
use harness_seams::graph::{Entity, GraphStore, Lookup};
use harness_terms::{indexed, is_common, sought, tokens};

const MAX_KEYS: usize = 40;
const MAX_KEY_BYTES: usize = 400;
const MAX_QUERY_TOKENS: usize = 64;
const MAX_NAME_TOKENS: usize = 12;
const MAX_NAMESAKES: usize = 10;
/// Of these, the shortest names are taken.
const MAX_CLOSEST: usize = 100;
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

/// What a text names.
#[derive(Default)]
pub struct Named {
    /// The ids of the candidates for each mention, in the text's order.
    pub mentions: Vec<Vec<String>>,
    pub notes: Vec<String>,
}

impl Named {
    fn add(&mut self, mut candidates: Vec<&Entity>) {
        if let Some(extra) = candidates.get(MAX_NAMESAKES) {
            self.notes.push(format!(
                "Over {MAX_NAMESAKES} entities have a name like {:?}: give more of it, or an id.",
                extra.name
            ));
        }
        candidates.truncate(MAX_NAMESAKES);
        if !candidates.is_empty() && self.mentions.len() < MAX_MENTIONS {
            self.mentions.push(candidates.into_iter().map(|entity| entity.id.clone()).collect());
        }
    }
}

/// An id comes first, then whole names, then parts of one.
pub async fn mentioned(store: &GraphStore, space: &str, text: &str) -> Result<Named> {
    let (text, mut named) = (text.trim(), Named::default());
    let words = Vec::from_iter(tokens(text).into_iter().take(MAX_QUERY_TOKENS));
    let spans = (0..words.len()).flat_map(|start| {
        (start + 1..=words.len().min(start + MAX_NAME_TOKENS)).map(move |end| start..end)
    });
    // An entity called "A" or "Who" is meant only if that is all that was asked.
    let spans = spans.filter(|span| span.len() > 1 || !is_common(&words[span.start]));
    let mut spans = Vec::from_iter(spans.chain(Some(0..words.len())));
    // Within a sentence, a bare number is seldom an id.
    let written = text
        .split_whitespace()
        .take(MAX_QUERY_TOKENS)
        .map(|word| word.trim_matches(|it: char| !it.is_alphanumeric()));
    let written = Vec::from_iter(
        written.filter(|word| word.contains(char::is_alphabetic) && !is_common(word)),
    );
    let ids = written.iter().chain([&text]).map(|id| format!("#{id}"));
    let wanted =
        BTreeSet::from_iter(spans.iter().map(|span| whole(&words[span.clone()])).chain(ids));
    let found =
        keyed(store.find(Lookup::new(space, Vec::from_iter(wanted), MAX_NAMESAKES + 1)).await?);
    let having =
        |key: &String| Vec::from_iter(found.iter().filter(|it| it.0.contains(key)).map(|it| &it.1));

    if let [exact] = having(&format!("#{text}"))[..] {
        let namesakes = found.iter().map(|it| &it.1).filter(|it| it.name == text && it.id != text);
        named.add([exact].into_iter().chain(namesakes).collect());
        return Ok(named);
    }
    // The longest wins, so that "New York" does not also find "York".
    spans.sort_by_key(|span| std::cmp::Reverse(span.len()));
    let (mut mentions, mut taken) = (BTreeMap::new(), BTreeMap::new());
    for span in spans {
        let candidates = having(&whole(&words[span.clone()]));
        if !candidates.is_empty() && taken.range(span.clone()).next().is_none() {
            taken.extend(span.clone().map(|at| (at, &words[at])));
            mentions.insert(span.start, candidates);
        }
    }
    mentions.into_values().for_each(|candidates| named.add(candidates));
    let is_left =
        |word: &&str| tokens(word).first().is_some_and(|own| !taken.values().any(|it| *it == own));
    let (ids, left): (Vec<_>, Vec<_>) =
        written.into_iter().filter(is_left).partition(|id| !having(&format!("#{id}")).is_empty());
    ids.iter().for_each(|id| named.add(having(&format!("#{id}"))));

    // Beside a name that was found, only a capital suggests another.
    let capitalised =
        Vec::from_iter(left.into_iter().filter(|word| word.starts_with(char::is_uppercase)))
            .join(" ");
    let rest = if named.mentions.is_empty() { text } else { &capitalised };
    let terms = Vec::from_iter(sought(rest).into_iter().take(MAX_QUERY_TOKENS));
    if !terms.is_empty() {
        let mut closest =
            keyed(store.closest(Lookup::new(space, terms.clone(), MAX_CLOSEST)).await?);
        let shared = |keys: &[String]| terms.iter().filter(|term| keys.contains(term)).count();
        let most = closest.iter().map(|(keys, _)| shared(keys)).max();
        closest.retain(|(keys, _)| Some(shared(keys)) == most);
        closest.sort_by_key(|(_, entity)| entity.name.len());
        named.notes.extend(most.map(|_| {
            format!("No name is exactly {rest:?}, so those that share a part with it were taken.")
        }));
        named.add(closest.iter().map(|it| &it.1).collect());
    }
    Ok(named)
}

/// By id, since stores give them in any order.
fn keyed(mut entities: Vec<Entity>) -> Vec<(Vec<String>, Entity)> {
    entities.sort_by(|one, other| one.id.cmp(&other.id));
    entities.into_iter().map(|entity| (keys(&entity), entity)).collect()
}
