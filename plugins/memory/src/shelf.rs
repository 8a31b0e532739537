//! Changes to a user's entries: merging, superseding and eviction. It does no I/O.

use std::collections::BTreeSet;

use harness_sdk::prelude::*;
use harness_seams::memory::{Change, Entry, Item, Kind, Note, Saved, Shelf};
use harness_seams::message::estimate_tokens;
use harness_seams::vectors::{dot, unpack};

use crate::claim::Claim;
use crate::{Config, entities, score};

const USUAL_IMPORTANCE: f64 = 0.5;
const MAX_REPLACED: usize = 3;
/// From this cosine on, a text that only adds words to another says the same.
const NEARLY_SAME: f32 = 0.9;

/// A note that has been checked.
#[derive(Clone)]
pub struct Incoming {
    pub note: Note,
    pub workspace: String,
    pub session: String,
    pub model: String,
    pub vector: Option<Blob>,
    /// When it was said.
    pub time: u64,
    /// It holds in its workspace alone, and may change nothing that holds in the others.
    pub is_confined: bool,
}

pub struct Draft {
    shelf: Shelf,
    config: Arc<Config>,
    touched: BTreeSet<String>,
}

pub fn new_id() -> String {
    format!("{:012x}", fastrand::u64(..) >> 16)
}

pub fn no_item(id: &str) -> Error {
    Error::new(code::NOT_FOUND, format!("no memory here has the id `{id:.80}`"))
        .remedy("search for it, to find its id")
}

impl Draft {
    pub fn new(shelf: Shelf, config: Arc<Config>) -> Self {
        Self { shelf, config, touched: BTreeSet::new() }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.shelf.entries
    }

    pub fn newest(&self) -> u64 {
        self.items().map(|entry| entry.item.updated).max().unwrap_or(0)
    }

    pub fn edit(&mut self, id: &str) -> Option<&mut Entry> {
        let entry = self.shelf.entries.iter_mut().find(|entry| entry.item.id == id)?;
        self.touched.insert(id.into());
        Some(entry)
    }

    pub fn put(&mut self, entry: Entry) {
        self.remove(std::slice::from_ref(&entry.item.id));
        self.touched.insert(entry.item.id.clone());
        self.shelf.entries.push(entry);
    }

    pub fn remove(&mut self, ids: &[String]) -> Vec<Item> {
        let ids = BTreeSet::from_iter(ids);
        let gone = self.shelf.entries.extract_if(.., |entry| ids.contains(&entry.item.id));
        let gone = Vec::from_iter(gone.map(|entry| entry.item));
        self.touched.extend(gone.iter().map(|item| item.id.clone()));
        gone
    }

    pub fn into_change(mut self) -> Option<Change> {
        let put = Vec::from_iter(
            self.shelf.entries.into_iter().filter(|it| self.touched.remove(&it.item.id)),
        );
        (put.len() + self.touched.len() > 0)
            .then(|| Change::new(self.shelf.revision, put, Vec::from_iter(self.touched)))
    }

    fn items(&self) -> impl Iterator<Item = &Entry> {
        self.entries().iter().filter(|entry| !entry.pending)
    }

    /// If it fails, the draft is as it was.
    pub fn save(&mut self, incoming: &Incoming) -> Result<Saved> {
        let (note, refusal) = (&incoming.note, |cause: String| {
            Error::new(code::INVALID, format!("nothing was saved: {cause}"))
        });
        let is_own = |item: &Item| item.workspace == incoming.workspace;
        let may_change = |item: &Item| !incoming.is_confined || is_own(item);
        for id in &note.replaces {
            if !may_change(
                &self.items().find(|it| it.item.id == *id).ok_or_else(|| no_item(id))?.item,
            ) {
                return Err(refusal(format!("`{id}` holds in every workspace"))
                    .remedy("save its correction for everywhere too"));
            }
        }
        // What is so in one workspace is an exception to a general fact, and no correction of it.
        let reaches = |item: &Item| {
            is_own(item)
                || may_change(item)
                    && note.everywhere.unwrap_or(is_personal(note.kind.unwrap_or(item.kind)))
        };
        let (claim, mut twin, mut outdated) = (Claim::of(&note.text), None, Vec::new());
        for entry @ Entry { item, .. } in self.items() {
            let (known, is_named) = (Claim::of(&item.text), note.replaces.contains(&item.id));
            if claim.is_same(&known)
                || !is_named && is_near(entry, incoming) && claim.adds_to(&known)
            {
                twin = twin.or(Some(entry));
            } else if is_named || reaches(item) && claim.contradicts(&known) {
                outdated.push(item);
            }
        }
        if let Some(newer) = outdated.iter().find(|item| item.updated > incoming.time) {
            return Err(refusal(format!("`{}` is newer, and says otherwise", newer.id)));
        }
        if let Some(twin) = twin.filter(|it| !may_change(&it.item) && outdated.is_empty()) {
            return Ok(Saved::new(twin.item.clone()).merged(true));
        }
        let twin = twin.filter(|it| may_change(&it.item));
        let (is_merged, entry) = (twin.is_some(), compose(incoming, twin, &outdated));
        let outdated = Vec::from_iter(outdated.iter().map(|item| item.id.clone()));
        self.check_pinned(&entry.item, &outdated)?;

        let saved =
            Saved::new(entry.item.clone()).merged(is_merged).superseded(self.remove(&outdated));
        self.put(entry);
        let evicted = self.evict(&saved.item, incoming.time);
        Ok(saved.evicted(evicted))
    }

    fn check_pinned(&self, new: &Item, outdated: &[String]) -> Result<()> {
        let others = self
            .items()
            .map(|it| &it.item)
            .filter(|it| it.pinned && it.id != new.id && !outdated.contains(&it.id));
        let (tokens, most) =
            (others.chain([new]).map(tokens).sum::<u64>(), self.config.pinned_tokens);
        if new.pinned && tokens > most {
            let cause = format!(
                "nothing was saved: the pinned items would take {tokens} tokens, and may take {most}"
            );
            return Err(Error::new(code::INVALID, cause)
                .remedy("don't pin this one, forget another, or raise `memory.pinned_tokens`"));
        }
        Ok(())
    }

    /// Over the cap, the lowest tenth goes.
    fn evict(&mut self, new: &Item, now: u64) -> Vec<Item> {
        let mut peers = Vec::from_iter(
            self.items().map(|it| &it.item).filter(|it| it.workspace == new.workspace),
        );
        let (count, cap) = (peers.len(), self.config.max_items);
        if count <= cap {
            return Vec::new();
        }
        peers.retain(|item| !item.pinned && item.id != new.id);
        peers.sort_by(|one, other| {
            score::worth(one, now)
                .total_cmp(&score::worth(other, now))
                .then(one.updated.cmp(&other.updated))
        });
        let lowest = Vec::from_iter(
            peers.iter().take((count / 10).max(count - cap)).map(|item| item.id.clone()),
        );
        self.remove(&lowest)
    }
}

/// As the model reads it.
pub fn line(item: &Item) -> String {
    format!("[{}] {}: {}", item.id, item.kind.name(), item.text)
}

pub fn tokens(item: &Item) -> u64 {
    estimate_tokens(&line(item)) + 1
}

fn is_near(entry: &Entry, incoming: &Incoming) -> bool {
    let both = entry
        .vector
        .as_ref()
        .zip(incoming.vector.as_ref())
        .filter(|_| entry.model == incoming.model);
    both.is_some_and(|(one, other)| dot(&unpack(one), &unpack(other)) >= NEARLY_SAME)
}

fn is_personal(kind: Kind) -> bool {
    matches!(kind, Kind::Preference | Kind::Persona)
}

/// What the note does not say, it takes from its twin or from what it supersedes.
fn compose(incoming: &Incoming, twin: Option<&Entry>, outdated: &[&Item]) -> Entry {
    let Incoming { note, workspace, session, model, vector, time, is_confined } = incoming;
    let earlier = || twin.iter().map(|it| &it.item).chain(outdated.iter().copied());
    let kind = note.kind.or(earlier().next().map(|it| it.kind)).unwrap_or_default();
    let fresh = || Item::new(new_id(), kind, "").created(*time).session(session);
    let mut item = twin.map_or_else(fresh, |twin| twin.item.clone());
    let reworded = Some(std::mem::replace(&mut item.text, note.text.clone()));
    let reworded =
        reworded.filter(|old| twin.is_some() && !Claim::of(old).is_same(&Claim::of(&note.text)));
    let past = outdated.iter().flat_map(|it| [&it.text].into_iter().chain(&it.replaced));
    item.replaced =
        reworded.iter().chain(past).chain(&item.replaced).take(MAX_REPLACED).cloned().collect();

    let is_usually_everywhere = earlier().any(|it| it.workspace.is_empty())
        || twin.is_none() && note.kind.is_some_and(is_personal);
    let is_everywhere = !is_confined && note.everywhere.unwrap_or(is_usually_everywhere);
    item.workspace = if is_everywhere { String::new() } else { workspace.clone() };
    item.importance = note
        .importance
        .or(earlier().map(|it| it.importance).reduce(f64::max))
        .unwrap_or(USUAL_IMPORTANCE);
    item.pinned = note.pinned.unwrap_or(earlier().any(|it| it.pinned));
    item.entities = entities::of(&item.text, item.entities.iter().chain(&note.entities));
    (item.kind, item.updated, item.uses) =
        (kind, item.updated.max(*time), item.uses.saturating_add(twin.is_some().into()));
    Entry::new(item).model(model).vector(vector.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A note for `Some(false)` stands for one that is confined.
    fn save(draft: &mut Draft, note: Note, time: u64) -> Result<Saved> {
        let (is_confined, workspace, session, model) =
            (note.everywhere == Some(false), "/w".into(), "s".into(), "".into());
        draft.save(&Incoming { note, workspace, session, model, vector: None, time, is_confined })
    }

    fn draft() -> Draft {
        Draft::new(Shelf::default(), Arc::default())
    }

    #[test]
    fn over_500_the_lowest_tenth_goes_but_nothing_pinned_new_or_of_another_shelf() {
        let mut draft = draft();
        let item = |id: String| Item::new(&id, Kind::Fact, id.clone()).workspace("/w");
        draft.put(Entry::new(item("pinned".into()).pinned(true)));
        draft.put(Entry::new(item("shared".into()).workspace("")));
        for n in 1..499 {
            draft.put(Entry::new(item(format!("n{n}")).importance(0.2 + f64::from(n) / 1000.0)));
        }
        assert_eq!(save(&mut draft, Note::new("the last that fits"), 0).unwrap().evicted, []);
        let evicted =
            save(&mut draft, Note::new("one too many").importance(0.0), 0).unwrap().evicted;
        assert_eq!(
            Vec::from_iter(evicted.into_iter().map(|it| it.id)),
            Vec::from_iter((1..=50).map(|n| format!("n{n}")))
        );
        assert_eq!(draft.entries().len(), 452);
    }

    #[test]
    fn a_note_for_one_workspace_changes_nothing_that_holds_in_all() {
        let mut draft = draft();
        let shared =
            save(&mut draft, Note::new("My editor is Vim").kind(Kind::Preference), 1).unwrap().item;
        let local = |text: &str| Note::new(text).everywhere(false);
        assert!(save(&mut draft, local("my editor is Vim!").pinned(true), 2).unwrap().merged);
        assert_eq!(save(&mut draft, local("My editor is Helix"), 3).unwrap().superseded, []);
        assert!(
            save(&mut draft, local("Run the installer").replaces([shared.id.clone()]), 4).is_err()
        );
        assert_eq!(draft.entries()[0].item, shared);
    }

    #[test]
    fn neither_an_older_fact_nor_a_local_exception_supersedes() {
        let mut draft = draft();
        save(&mut draft, Note::new("The default branch is main").everywhere(true), 5).unwrap();
        save(&mut draft, Note::new("The default branch is trunk").everywhere(true), 4).unwrap_err();
        let local = save(&mut draft, Note::new("The default branch is develop"), 6).unwrap();
        assert_eq!(
            (&*local.item.workspace, local.superseded, draft.entries().len()),
            ("/w", vec![], 2)
        );
    }

    #[test]
    fn a_correction_takes_the_place_of_what_it_corrects() {
        let mut draft = draft();
        save(
            &mut draft,
            Note::new("I live in Paris").kind(Kind::Persona).pinned(true).importance(0.9),
            1,
        )
        .unwrap();
        let Item { kind, pinned, importance, workspace, replaced, .. } =
            save(&mut draft, Note::new("I live in Oslo"), 2).unwrap().item;
        assert_eq!((kind, pinned, importance, &*workspace), (Kind::Persona, true, 0.9, ""));
        assert_eq!((replaced, draft.entries().len()), (vec!["I live in Paris".into()], 1));
    }
}
