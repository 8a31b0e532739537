//! Searching the web.

use harness_sdk::prelude::*;

service! {
    /// A search engine.
    pub struct WebSearch = "web-search" version 1;
    pub trait WebSearchProvider {
        /// Names the engine. Fails with `config` if none is set up, and makes no request.
        fn engine(()) -> String;
        /// The best pages, first to last.
        fn search(Query) -> Vec<Hit>;
    }
}

record! {
    /// What to look for.
    #[derive(Clone)]
    pub struct Query {
        /// The words.
        text: String,
        /// The most hits wanted.
        limit: usize,
    }

    /// One page.
    #[derive(Clone, PartialEq)]
    pub struct Hit {
        /// Its title, as plain text.
        title: String,
        /// Its address.
        url: String,
    } optional {
        /// An excerpt, as plain text.
        snippet: String,
        /// When it was published, as the engine gives it.
        date: String,
    }
}
