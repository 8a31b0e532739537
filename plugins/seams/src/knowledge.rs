//! Answering from documents. A call reaches only the collections of its scope's tenant, and of those
//! only the [granted](crate::scope::COLLECTIONS) ones. Any other is `not_found`.

use harness_sdk::prelude::*;

use crate::documents::File;
use crate::passages::{Collection, Document, Passage, Selection};

service! {
    /// The knowledge base.
    pub struct Knowledge = "knowledge" version 1;
    pub trait KnowledgeProvider {
        /// Those that this scope may reach, by name.
        fn collections(()) -> Vec<Collection>;
        /// Documents, by source.
        fn documents(Selection) -> Vec<Document>;
        /// Stores files, and makes the collection if need be. Call [`mend`](Knowledge::mend) after the last.
        fn add(Upload) -> Added;
        /// Gives each passage a vector of today's model, and removes all other vectors. It answers
        /// with the number that it made.
        fn mend(Mending) -> u64;
        /// Removes documents, or with no `sources` the collection, and answers with how many went.
        fn remove(Selection) -> u64;
        /// The passages that answer a query.
        fn search(Search) -> Found;
    }
}

/// What finds and orders the passages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Method {
    /// BM25.
    Keyword,
    /// The cosine.
    Vector,
    /// Both, fused.
    Hybrid,
    /// Both, and then the reranker if one is configured.
    #[default]
    #[serde(other)]
    Best,
}

record! {
    /// Files to store.
    #[derive(Clone)]
    pub struct Upload {
        /// The collection's name.
        collection: String,
        /// Each replaces the document with its source.
        files: Vec<File>,
    } optional {
        /// Is told the share that is done, from 0 to 1.
        progress: Option<Handler<f32, ()>>,
    }

    /// What became of files.
    #[derive(Clone, Default)]
    pub struct Added {
        /// How many were new, or had changed.
        stored: u64,
        /// How many were there already.
        unchanged: u64,
        /// How many passages are new.
        passages: u64,
        /// Those that could not be read. An earlier version of one stays.
        skipped: Vec<Skipped>,
    } optional {
        /// Why the new passages have no vectors. Keywords still find them.
        unembedded: Option<Error>,
    }

    /// A file that was not stored.
    #[derive(Clone, PartialEq)]
    pub struct Skipped {
        /// Which.
        source: String,
        /// Why.
        error: Error,
    }

    /// Asks to bring a collection's vectors up to date.
    #[derive(Clone)]
    pub struct Mending {
        /// Its name.
        collection: String,
    } optional {
        /// Ask the model even if its name is the same, since its vectors' size may have changed.
        probe: bool,
        /// Is told the share that is done, from 0 to 1.
        progress: Option<Handler<f32, ()>>,
    }

    /// Asks for passages.
    #[derive(Clone)]
    pub struct Search {
        /// What is sought, in at most 8,000 bytes.
        query: String,
    } optional {
        /// Only in these. Without any, in all.
        collections: Vec<String>,
        /// At most this many, up to 100. 0 means 5.
        limit: usize,
        /// How.
        method: Method,
        /// Other ways to ask, whose results are fused with the query's.
        rewordings: Vec<String>,
        /// What a passage that answers might say. It is searched for as those are.
        imagined: String,
    }

    /// What a search found.
    #[derive(Clone)]
    pub struct Found {
        /// Best first.
        hits: Vec<Hit>,
        /// How likely it is that one of them answers, from 0 to 1.
        relevance: f32,
    } optional {
        /// Why the search did less than was asked, a line each.
        warnings: Vec<String>,
    }

    /// One passage that was found.
    #[derive(Clone)]
    pub struct Hit {
        /// Its collection's name.
        collection: String,
        /// What it says, and where.
        passage: Passage,
        /// Higher is better, among the hits of one search.
        score: f32,
    }
}
