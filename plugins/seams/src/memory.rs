//! What the agent remembers. Every item belongs to the tenant and the user in the call's scope.

use harness_sdk::prelude::*;

service! {
    /// Saves and recalls. A call reaches the items of its scope's workspace, and those of none.
    pub struct Memory = "memory" version 1;
    pub trait MemoryProvider {
        /// Stores one item. Fails with `invalid` if it is too long, or holds a secret.
        fn save(Note) -> Saved;
        /// The items that bear on a text, best first. It does not count as a use.
        fn search(Query) -> Vec<Recalled>;
        /// Items, newest first.
        fn list(Selection) -> Vec<Item>;
        /// Removes items, and answers with them. Without `ids`, it first stops any extraction of this user's.
        fn forget(Selection) -> Vec<Item>;
    } optional {
        /// The users of the scope's tenant who have any, by name.
        fn users(()) -> Vec<String>;
    }
}

service! {
    /// Where they are kept. It knows nothing of scores or of merging.
    pub struct MemoryStore = "memory-store" version 1;
    pub trait MemoryStoreProvider {
        /// The entries of this workspace and those of none; with null, all.
        fn load(Option<String>) -> Shelf;
        /// Makes a change, all or none. Fails with `conflict` if another came since its `revision`.
        fn commit(Change) -> ();
    } optional {
        /// The users of the scope's tenant who have an entry, by name. It is `denied` to a scope that has a user.
        fn users(()) -> Vec<String>;
    }
}

/// What an item is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// How the user likes things done.
    Preference,
    /// How to do something.
    Skill,
    /// What goes wrong, and how to avoid it.
    Gotcha,
    /// Who the user is, or who the agent is to be.
    Persona,
    /// Anything else that is so.
    #[default]
    #[serde(other)]
    Fact,
}

impl Kind {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Preference => "preference",
            Self::Skill => "skill",
            Self::Gotcha => "gotcha",
            Self::Persona => "persona",
            Self::Fact => "fact",
        }
    }
}

record! {
    /// One thing that is remembered. Its times are in milliseconds since 1970.
    #[derive(Clone, PartialEq)]
    pub struct Item {
        /// No other item of this user has it.
        id: String,
        /// What it is about.
        kind: Kind,
        /// One line.
        text: String,
    } optional {
        /// From 0 to 1.
        importance: f64,
        /// It is always present, and is never evicted.
        pinned: bool,
        /// Where it holds. Empty for everywhere.
        workspace: String,
        /// The session that it came from, if any.
        session: String,
        /// The names in it. They link it to the items that mention them.
        entities: Vec<String>,
        /// When it was first saved.
        created: u64,
        /// When it was last saved.
        updated: u64,
        /// When it was last recalled.
        used: u64,
        /// How often it has been recalled, or saved again.
        uses: u32,
        /// What it superseded, newest first.
        replaced: Vec<String>,
    }

    /// Something to remember.
    #[derive(Clone)]
    pub struct Note {
        /// At most 2,000 bytes.
        text: String,
    } optional {
        /// What it is about. The default is that of an item that it replaces, or else `fact`.
        kind: Option<Kind>,
        /// From 0 to 1. The default is 0.5.
        importance: Option<f64>,
        /// Whether it is always present.
        pinned: Option<bool>,
        /// Whether it holds in every workspace. By default, a preference and a persona do.
        everywhere: Option<bool>,
        /// Names in it, besides those that are plain to see.
        entities: Vec<String>,
        /// The ids of the items that it contradicts.
        replaces: Vec<String>,
    }

    /// What a save did.
    #[derive(Clone)]
    pub struct Saved {
        /// As it is stored.
        item: Item,
    } optional {
        /// It was known already.
        merged: bool,
        /// What it contradicted, which is gone.
        superseded: Vec<Item>,
        /// What went to keep within the cap.
        evicted: Vec<Item>,
    }

    /// Asks what bears on a text.
    #[derive(Clone)]
    pub struct Query {
        /// The text.
        text: String,
        /// At most this many.
        limit: usize,
    }

    /// An item that bears on a text.
    #[derive(Clone)]
    pub struct Recalled {
        /// Which.
        item: Item,
        /// Higher is better.
        score: f64,
    } optional {
        /// The entity that links it to a better one, if that is how it was found.
        via: String,
    }

    /// The items that meet all of these.
    #[derive(Clone, Default)]
    pub struct Selection {} optional {
        /// Only these. One that is not there is `not_found`.
        ids: Option<Vec<String>>,
        /// Only those that came from this session.
        session: Option<String>,
        /// Those of the user's other workspaces too.
        all_workspaces: bool,
    }

    /// An item as it is stored.
    #[derive(Clone, PartialEq)]
    pub struct Entry {
        /// The item.
        item: Item,
    } optional {
        /// Its text's vector, as in [`Point`](crate::vectors::Point).
        vector: Option<Blob>,
        /// The `PROVIDER/MODEL` that made it.
        model: String,
        /// It is no item yet, but a turn from which items are still to be extracted.
        pending: bool,
    }

    /// A user's entries at one moment.
    #[derive(Clone, Default)]
    pub struct Shelf {
        /// It differs after each change of this user's.
        revision: u64,
        /// In any order.
        entries: Vec<Entry>,
    }

    /// A change to a user's entries.
    #[derive(Clone)]
    pub struct Change {
        /// That of the shelf which it was worked out from.
        revision: u64,
        /// Each takes the place of any with its id.
        put: Vec<Entry>,
        /// The ids of those that go.
        remove: Vec<String>,
    }
}

impl Change {
    /// The error for one whose `revision` is past.
    pub fn conflict(&self) -> Error {
        Error::new(code::CONFLICT, "the memory has changed since it was read").retryable()
    }
}
