//! Walks a space breadth first. The store only answers for one step, so every bound is kept here.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use harness_sdk::futures::future::try_join_all;
use harness_sdk::prelude::*;
use harness_seams::graph::{
    Around, Direction, Exploration, GraphStore, Ids, Path, Relation, Subgraph, type_form,
};

use crate::names::{self, Named};

const MAX_DEPTH: usize = 6;
const MAX_ENTITIES: usize = 200;
const MAX_TEXT_BYTES: usize = 2000;
const MAX_TYPES: usize = 50;
const RELATIONS_PER_ENTITY: usize = 4;
/// The most relations read in one step of the search for a path.
const PATH_BREADTH: usize = 5000;
const PATHS_PER_PAIR: usize = 3;
/// A step is asked for in up to this many parts, so that a hub does not crowd out the others.
const PARTS: usize = 8;
const MAX_ROUNDS: usize = 4;

/// With the defaults filled in, or an error if it is past a limit.
pub fn bounded(mut asked: Exploration) -> Result<Exploration> {
    let cause = if asked.query.trim().is_empty()
        || asked.query.len().max(asked.target.len()) > MAX_TEXT_BYTES
    {
        format!("a query must have 1 to {MAX_TEXT_BYTES} bytes")
    } else if asked.depth > MAX_DEPTH || asked.limit > MAX_ENTITIES || asked.types.len() > MAX_TYPES
    {
        format!(
            "a search may have a depth of at most {MAX_DEPTH}, a limit of at most {MAX_ENTITIES}, and {MAX_TYPES} types"
        )
    } else {
        asked.target = asked.target.trim().into();
        let depth = if asked.target.is_empty() { 2 } else { MAX_DEPTH };
        asked.depth = if asked.depth == 0 { depth } else { asked.depth };
        asked.limit = if asked.limit == 0 { 25 } else { asked.limit };
        asked.types = asked.types.iter().map(|kind| type_form(kind)).collect();
        return Ok(asked);
    };
    Err(Error::new(code::INVALID, cause))
}

/// All that has been reached from some entities.
struct Tree {
    direction: Direction,
    /// Each with the entity and the relation that led to it.
    reached: HashMap<String, Option<(String, Relation)>>,
    frontier: Vec<String>,
}

/// Entities, and the relation between each two.
type Way = (Vec<String>, Vec<Relation>);

impl Tree {
    fn new(roots: &[String], direction: Direction) -> Self {
        Self {
            direction,
            reached: roots.iter().map(|id| (id.clone(), None)).collect(),
            frontier: roots.to_vec(),
        }
    }

    fn advance(&mut self, relations: &[Relation]) {
        let frontier = HashSet::<String>::from_iter(std::mem::take(&mut self.frontier));
        for relation in relations {
            let ends = [
                (&relation.from, &relation.to, Direction::In),
                (&relation.to, &relation.from, Direction::Out),
            ];
            for (near, far, against) in ends {
                if self.direction != against
                    && frontier.contains(near)
                    && !self.reached.contains_key(far)
                {
                    self.reached.insert(far.clone(), Some((near.clone(), relation.clone())));
                    self.frontier.push(far.clone());
                }
            }
        }
    }

    /// From `id` to its root.
    fn back_from(&self, id: &str) -> Way {
        let (mut entities, mut relations) = (vec![id.to_owned()], Vec::new());
        while let Some(Some((before, relation))) =
            entities.last().and_then(|last| self.reached.get(last))
        {
            entities.push(before.clone());
            relations.push(relation.clone());
        }
        (entities, relations)
    }

    fn way_to(&self, id: &str) -> Way {
        let (entities, relations) = self.back_from(id);
        (entities.into_iter().rev().collect(), relations.into_iter().rev().collect())
    }
}

struct Walk<'a> {
    store: &'a GraphStore,
    space: &'a str,
    asked: &'a Exploration,
    /// The entities of the answer, in order.
    ids: Vec<String>,
    relations: Vec<Relation>,
    paths: Vec<Path>,
    /// All that the steps met.
    read: Vec<Relation>,
    truncated: bool,
}

pub async fn run(store: &GraphStore, space: &str, asked: &Exploration) -> Result<Option<Subgraph>> {
    let Named { mut mentions, mut notes } = names::mentioned(store, space, &asked.query).await?;
    if mentions.is_empty() {
        return Ok(None);
    }
    if !asked.target.is_empty() {
        let target = names::mentioned(store, space, &asked.target).await?;
        notes.extend(target.notes);
        notes.extend(
            target.mentions.is_empty().then(|| format!("No entity is named {:?}.", asked.target)),
        );
        mentions = vec![mentions.concat(), target.mentions.concat()];
    }
    let (ids, relations, paths, read) = Default::default();
    let mut walk = Walk { store, space, asked, ids, relations, paths, read, truncated: false };
    for id in mentions.concat() {
        walk.admit(&(vec![id], Vec::new()));
    }
    let matched = walk.ids.clone();
    for [from, to] in mentions.array_windows() {
        walk.connect(from, to).await?;
    }
    if asked.target.is_empty() {
        walk.surround(&matched).await?;
    }
    walk.add_links();
    if walk.relations.is_empty() && !asked.types.is_empty() {
        let all = varied(store, Around::new(space, matched.clone(), PATH_BREADTH)).await?;
        let types = BTreeSet::from_iter(all.iter().map(|relation| relation.kind.as_str()));
        notes.push(format!(
            "The matched entities have relations of these types: {:?}.",
            Vec::from_iter(types.iter().take(MAX_TYPES))
        ));
    }
    let found = store.entities(Ids::new(space, walk.ids.clone())).await?;
    let mut found =
        BTreeMap::from_iter(found.into_iter().map(|entity| (entity.id.clone(), entity)));
    let entities = Vec::from_iter(walk.ids.iter().filter_map(|id| found.remove(id)));
    Ok(Some(
        Subgraph::new(space, matched, entities, walk.relations, walk.paths)
            .truncated(walk.truncated)
            .notes(notes),
    ))
}

/// If the limit is reached it asks again for the other types, which one common type would hide.
async fn varied(store: &GraphStore, mut around: Around) -> Result<Vec<Relation>> {
    let mut all = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let found = store.relations(around.clone()).await?;
        let is_all = found.len() < around.limit;
        around
            .except
            .extend(BTreeSet::from_iter(found.iter().map(|relation| type_form(&relation.kind))));
        all.extend(found);
        if is_all {
            break;
        }
    }
    Ok(all)
}

impl Walk<'_> {
    /// Moves the frontier on by one relation. The parts and the types take turns at the `most` that count.
    async fn step(&mut self, tree: &mut Tree, most: usize) -> Result<()> {
        let parts =
            Vec::from_iter(tree.frontier.chunks(tree.frontier.len().div_ceil(PARTS).max(1)));
        let ask = |ids: &&[String]| {
            let around = Around::new(self.space, *ids, most + 1).types(self.asked.types.clone());
            varied(self.store, around.direction(tree.direction))
        };
        let mut all = Vec::new();
        for mut part in try_join_all(Vec::from_iter(parts.iter().map(ask))).await? {
            part.sort_by(|one, other| {
                (&one.kind, &one.from, &one.to).cmp(&(&other.kind, &other.from, &other.to))
            });
            for of_one_type in part.chunk_by(|one, other| one.kind == other.kind) {
                all.extend(of_one_type.iter().cloned().enumerate());
            }
        }
        all.sort_by_key(|(place, _)| *place);
        self.truncated |= all.len() > most;
        let relations = Vec::from_iter(all.into_iter().map(|it| it.1).take(most));
        tree.advance(&relations);
        self.read.extend(relations);
        Ok(())
    }

    /// Those that were read between the answer's entities, and lie on no path.
    fn add_links(&mut self) {
        let ids = HashSet::<String>::from_iter(self.ids.clone());
        for relation in std::mem::take(&mut self.read) {
            if ids.contains(&relation.from) && ids.contains(&relation.to) {
                self.admit(&(Vec::new(), vec![relation]));
            }
        }
    }

    /// Takes all of a way into the answer, or none of it.
    fn admit(&mut self, (ids, relations): &Way) -> bool {
        let ids = Vec::from_iter(ids.iter().filter(|id| !self.ids.contains(id)).cloned());
        let relations =
            Vec::from_iter(relations.iter().filter(|it| !self.relations.contains(it)).cloned());
        let fits = self.ids.len() + ids.len() <= self.asked.limit
            && self.relations.len() + relations.len() <= self.asked.limit * RELATIONS_PER_ENTITY;
        if fits {
            self.ids.extend(ids);
            self.relations.extend(relations);
        }
        self.truncated |= !fits;
        fits
    }

    fn add_path(&mut self, (ids, relations): Way) {
        let path =
            Path::new(ids, Vec::from_iter(relations.into_iter().map(|relation| relation.kind)));
        if !path.relations.is_empty() && !self.paths.contains(&path) {
            self.paths.push(path);
        }
    }

    /// Shortest paths, sought from both ends.
    async fn connect(&mut self, from: &[String], to: &[String]) -> Result<()> {
        let back = match self.asked.direction {
            Direction::Out => Direction::In,
            Direction::In => Direction::Out,
            both => both,
        };
        let to = Vec::from_iter(to.iter().filter(|id| !from.contains(id)).cloned());
        let mut trees = [Tree::new(from, self.asked.direction), Tree::new(&to, back)];
        for _ in 0..self.asked.depth {
            let side = usize::from(trees[1].frontier.len() < trees[0].frontier.len());
            if trees[side].frontier.is_empty() {
                break;
            }
            self.step(&mut trees[side], PATH_BREADTH).await?;
            let met = Vec::from_iter(
                trees[side].frontier.iter().filter(|id| trees[1 - side].reached.contains_key(*id)),
            );
            for id in met.iter().take(PATHS_PER_PAIR) {
                let (mut way, (ids, relations)) = (trees[0].way_to(id), trees[1].back_from(id));
                way.0.extend(ids.into_iter().skip(1));
                way.1.extend(relations);
                if self.admit(&way) {
                    self.add_path(way);
                }
            }
            if !met.is_empty() {
                break;
            }
        }
        Ok(())
    }

    async fn surround(&mut self, roots: &[String]) -> Result<()> {
        let (mut tree, mut ends) = (Tree::new(roots, self.asked.direction), Vec::new());
        for _ in 0..self.asked.depth {
            self.step(&mut tree, self.asked.limit * RELATIONS_PER_ENTITY).await?;
            let reached = std::mem::take(&mut tree.frontier);
            tree.frontier = reached.into_iter().filter(|id| self.admit(&tree.way_to(id))).collect();
            ends.extend(tree.frontier.clone());
        }
        // A path that another goes on from says nothing more.
        let inner = HashSet::<&String>::from_iter(
            ends.iter().filter_map(|id| Some(&tree.reached.get(id)?.as_ref()?.0)),
        );
        ends.iter().filter(|id| !inner.contains(id)).for_each(|id| self.add_path(tree.way_to(id)));
        Ok(())
    }
}
