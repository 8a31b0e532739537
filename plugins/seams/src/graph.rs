//! Entities and the relations between them, in spaces. A call reaches a space only by a stored binding of
//! that name to its scope's tenant. Any other is `not_found`.

use harness_sdk::prelude::*;
use serde_json::Map;

use crate::scope::{ScopeExt, TENANT};

service! {
    /// Imports and searches. It also keeps to the [granted](crate::scope::SPACES) spaces.
    pub struct Graph = "graph" version 1;
    pub trait GraphProvider {
        /// Those that this scope may reach, by name.
        fn spaces(()) -> Vec<Space>;
        /// Stores a file of CSV or JSON Lines, and makes the space if need be.
        fn import(Import) -> Imported;
        /// What lies around, and between, the entities that a query names: one part for each space that has any.
        fn search(Exploration) -> Vec<Subgraph>;
    }
}

service! {
    /// Where spaces and their bindings are kept. Only a space's owner may change it: for another
    /// tenant that is `denied`.
    pub struct GraphStore = "graph-store" version 1;
    pub trait GraphStoreProvider {
        /// Those that are bound to this tenant, by name.
        fn spaces(()) -> Vec<Space>;
        /// Counts what a space holds.
        fn size(String) -> Size;
        /// Stores all or none. If this tenant has no space of that name, it becomes the owner of a new one.
        fn put(Batch) -> ();
        /// The entities that have any of the keys, each once, and at most `limit` for each key.
        fn find(Lookup) -> Vec<Entity>;
        /// The `limit` entities that have the most of the keys, those with more first.
        fn closest(Lookup) -> Vec<Entity>;
        /// Those of these entities that are there, in any order.
        fn entities(Ids) -> Vec<Entity>;
        /// The relations of these entities, each once.
        fn relations(Around) -> Vec<Relation>;
        /// Lets a tenant read a space, or ends that. It is `denied` to a scope that has a tenant, and a
        /// `conflict` if that tenant has another space of the name.
        fn bind(Binding) -> ();
        /// Removes a space, and all its bindings.
        fn delete(String) -> ();
    }
}

/// Which of an entity's relations to follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Direction {
    /// Those from it.
    Out,
    /// Those to it.
    In,
    /// All.
    #[default]
    #[serde(other)]
    Both,
}

record! {
    /// A space, as one tenant has it.
    #[derive(Clone, PartialEq)]
    pub struct Space {
        /// Its name.
        name: String,
        /// This tenant is its owner.
        writable: bool,
    } optional {
        /// For its owner: the other tenants that it is bound to, in order.
        tenants: Vec<String>,
    }

    /// What a space holds.
    #[derive(Clone, Copy, PartialEq)]
    pub struct Size {
        /// How many entities.
        entities: u64,
        /// How many relations.
        relations: u64,
    }

    /// A thing.
    #[derive(Clone, PartialEq)]
    pub struct Entity {
        /// No other of its space has it.
        id: String,
        /// What people call it.
        name: String,
    } optional {
        /// Such as `person`.
        #[serde(rename = "type")]
        kind: String,
        /// Whatever else is known.
        properties: Map<String, Value>,
    }

    /// A link between two entities. A space has at most one with the same ends and type.
    #[derive(Clone, PartialEq)]
    pub struct Relation {
        /// An entity's id.
        from: String,
        /// Such as `reports_to`.
        #[serde(rename = "type")]
        kind: String,
        /// An entity's id.
        to: String,
    } optional {
        /// Whatever else is known.
        properties: Map<String, Value>,
    }

    /// An entity, with what finds it.
    #[derive(Clone)]
    pub struct Keyed {
        /// It takes the place of any with its id.
        entity: Entity,
        /// Different texts, which the store only compares.
        keys: Vec<String>,
    } optional {
        /// It only stands in for a relation's end, so one that is there already stays.
        stand_in: bool,
    }

    /// What to store.
    #[derive(Clone)]
    pub struct Batch {
        /// The space's name.
        space: String,
        /// With different ids, and among them both ends of each relation.
        entities: Vec<Keyed>,
        /// All different. Each takes the place of any with its ends and type.
        relations: Vec<Relation>,
    }

    /// Asks for entities by key.
    #[derive(Clone)]
    pub struct Lookup {
        /// The space's name.
        space: String,
        /// As in [`Keyed`].
        keys: Vec<String>,
        /// How many.
        limit: usize,
    }

    /// Asks for entities by id.
    #[derive(Clone)]
    pub struct Ids {
        /// The space's name.
        space: String,
        /// Which.
        ids: Vec<String>,
    }

    /// Asks for relations.
    #[derive(Clone)]
    pub struct Around {
        /// The space's name.
        space: String,
        /// Whose.
        ids: Vec<String>,
        /// At most this many in all.
        limit: usize,
    } optional {
        /// Only those whose type has one of these [forms](type_form).
        types: Vec<String>,
        /// None whose type has one of these forms.
        except: Vec<String>,
        /// Which way.
        direction: Direction,
    }

    /// Asks to share a space.
    #[derive(Clone)]
    pub struct Binding {
        /// Its name, which it also has for that tenant.
        space: String,
        /// With whom.
        tenant: String,
    } optional {
        /// End the binding instead.
        remove: bool,
    }

    /// A file to store.
    #[derive(Clone)]
    pub struct Import {
        /// The space's name.
        space: String,
        /// What it holds.
        bytes: Blob,
    } optional {
        /// Is told the share that is done, from 0 to 1.
        progress: Option<Handler<f32, ()>>,
    }

    /// What a file held.
    #[derive(Clone, Default)]
    pub struct Imported {
        /// How many rows were entities.
        entities: u64,
        /// How many were relations.
        relations: u64,
        /// How many of those replaced an earlier row of the file.
        repeated: u64,
        /// How many were neither, and were skipped.
        skipped: u64,
        /// The first of those, each with its line and its fault.
        faults: Vec<String>,
    } optional {
        /// How many entities took the place of a stored one that had another name.
        renamed: u64,
    }

    /// Asks for a part of the graph.
    #[derive(Clone)]
    pub struct Exploration {
        /// Text that names the entities to begin at.
        query: String,
    } optional {
        /// Text that names where paths are to end. With it, only those paths are given.
        target: String,
        /// Only in these spaces. Without any, in all.
        spaces: Vec<String>,
        /// Follow only relations of these types.
        types: Vec<String>,
        /// Which way.
        direction: Direction,
        /// The most relations in a path, up to 6. 0 means 2, or 6 with a `target`.
        depth: usize,
        /// The most entities from each space, up to 200. 0 means 25.
        limit: usize,
    }

    /// A part of one space.
    #[derive(Clone, PartialEq)]
    pub struct Subgraph {
        /// Its name.
        space: String,
        /// The ids of the entities that were named.
        matched: Vec<String>,
        /// Those first, and then the nearest.
        entities: Vec<Entity>,
        /// Only between those entities.
        relations: Vec<Relation>,
        /// Shortest ways: first between the named entities, then from them outward.
        paths: Vec<Path>,
    } optional {
        /// There is more than the limits let through.
        truncated: bool,
        /// What would otherwise mislead, such as a name that matched only in part; a line each.
        notes: Vec<String>,
    }

    /// A way through the graph. The relations themselves say which way each points.
    #[derive(Clone, PartialEq)]
    pub struct Path {
        /// Ids, in order.
        entities: Vec<String>,
        /// The type of the relation between each two.
        relations: Vec<String>,
    }
}

/// A relation's type as it is compared, so that `REPORTS_TO` is `reports to`.
pub fn type_form(kind: &str) -> String {
    let letters: String = kind.chars().filter(|it| !" _-".contains(*it)).collect();
    letters.to_lowercase()
}

/// The error for a space that does not exist, or that this scope may not know of.
pub fn no_space(name: &str) -> Error {
    Error::new(code::NOT_FOUND, format!("there is no graph space `{name:.80}`"))
}

/// The error for a change to a space that is only bound to this tenant.
pub fn not_owner(name: &str) -> Error {
    Error::new(
        code::DENIED,
        format!("the graph space `{name}` is shared, and only its owner may change it"),
    )
}

impl Binding {
    /// Refuses one that `scope` may not make.
    pub fn check(&self, scope: &Scope) -> Result<()> {
        if !scope.tenant()?.is_empty() {
            return Err(Error::new(code::DENIED, "a tenant can't bind a space")
                .remedy("import and bind it with no tenant set"));
        }
        Scope::default().identity(TENANT, &self.tenant).tenant().map(drop)
    }

    /// The error for a tenant that has another space of this name.
    pub fn conflict(&self) -> Error {
        let Self { space, tenant, .. } = self;
        Error::new(
            code::CONFLICT,
            format!("the tenant `{tenant}` has a space `{space}` of its own"),
        )
        .remedy("remove that one, or import this one under another name")
    }
}
