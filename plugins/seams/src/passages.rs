//! Where a knowledge base keeps its text. Every collection belongs to the tenant in the call's scope.

use harness_sdk::prelude::*;

use crate::vectors::Match;

service! {
    /// Keeps collections of documents, and searches them by keyword. A method that names a collection
    /// which does not exist fails with `not_found`.
    pub struct Passages = "passages" version 1;
    pub trait PassagesProvider {
        /// All, by name.
        fn collections(()) -> Vec<Collection>;
        /// The collection of this name, which is made if need be.
        fn create(String) -> Collection;
        /// Notes a collection's `model` and `dimensions`.
        fn mark(Collection) -> ();
        /// Removes a collection.
        fn delete(String) -> ();
        /// Documents, by source.
        fn documents(Selection) -> Vec<Document>;
        /// The ids of their passages, in any order.
        fn ids(Selection) -> Vec<u64>;
        /// Replaces whole documents, all or none, and answers with the ids of the passages that went.
        fn put(Replacement) -> Vec<u64>;
        /// Those of these passages that are there, in the same order.
        fn get(Lookup) -> Vec<Passage>;
        /// The passages that have any of the words, best first by BM25. No text is taken as syntax.
        fn search(Keywords) -> Vec<Match>;
    }
}

record! {
    /// A named set of documents.
    #[derive(Clone, PartialEq)]
    pub struct Collection {
        /// Its name.
        name: String,
        /// No other collection has had it, in any store.
        id: String,
        /// How many documents it has.
        documents: u64,
        /// How many passages.
        passages: u64,
    } optional {
        /// The `PROVIDER/MODEL` of its vectors, once it has some.
        model: String,
        /// Their size.
        dimensions: u32,
    }

    /// Some of a collection's documents.
    #[derive(Clone)]
    pub struct Selection {
        /// Its name.
        collection: String,
    } optional {
        /// Only these. Without it, all.
        sources: Option<Vec<String>>,
    }

    /// A stored document.
    #[derive(Clone, PartialEq)]
    pub struct Document {
        /// Its path or name.
        source: String,
        /// It differs whenever the passages might.
        digest: String,
        /// How many passages it has.
        passages: u64,
    }

    /// A part of a document that is found, and shown, as one.
    #[derive(Clone, PartialEq)]
    pub struct Passage {
        /// Below 2 to the 63rd. Within a collection, it stands for one source, heading and text.
        id: u64,
        /// Its document.
        source: String,
        /// What it says.
        text: String,
    } optional {
        /// The headings above it, joined by ` > `.
        heading: String,
        /// From 1, in a file that has pages.
        page: u32,
        /// From 1, in a file that has lines.
        line: u32,
        /// How many passages of its document come before it.
        position: u32,
    }

    /// New versions of documents.
    #[derive(Clone)]
    pub struct Replacement {
        /// The collection's name.
        collection: String,
        /// One for each document.
        versions: Vec<Version>,
    }

    /// All that a document now holds.
    #[derive(Clone)]
    pub struct Version {
        /// Its path or name.
        source: String,
        /// See [`Document::digest`].
        digest: String,
        /// With none, the document is removed.
        passages: Vec<Passage>,
    }

    /// Asks for passages.
    #[derive(Clone)]
    pub struct Lookup {
        /// The collection's name.
        collection: String,
        /// Which.
        ids: Vec<u64>,
    }

    /// Asks for a search by keyword.
    #[derive(Clone)]
    pub struct Keywords {
        /// The collection's name.
        collection: String,
        /// What the person or the model wrote.
        text: String,
        /// At most this many.
        limit: usize,
    }
}

/// The error for a collection that does not exist, or that this scope may not know of.
pub fn no_collection(name: &str) -> Error {
    Error::new(code::NOT_FOUND, format!("there is no collection `{name:.80}`"))
}
