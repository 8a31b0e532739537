//! A search engine that knows only the team's bookmarks.

use std::collections::BTreeMap;

use harness_sdk::prelude::*;
use harness_seams::web_search::{Hit, Query, WebSearch, WebSearchProvider};

#[derive(Deserialize, JsonSchema)]
struct Config {
    /// Each page's title, and its address.
    pages: BTreeMap<String, String>,
}

struct Bookmarks(Arc<Config>);

#[async_trait]
impl WebSearchProvider for Bookmarks {
    async fn engine(&self, _: Context, (): ()) -> Result<String> {
        Ok("Bookmarks".into())
    }

    async fn search(&self, _: Context, query: Query) -> Result<Vec<Hit>> {
        let words = query.text.to_lowercase();
        let found = self.0.pages.iter().filter(|(title, _)| {
            words.split_whitespace().any(|word| title.to_lowercase().contains(word))
        });
        Ok(found.take(query.limit).map(|(title, url)| Hit::new(title, url)).collect())
    }
}

plugin! {
    name: "search-bookmarks",
    config: Config,
    adds: [WebSearch::served_by(Bookmarks)],
}
