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

#[cfg(test)]
mod tests {
    use harness_testkit::{Bench, conformance};

    use super::*;

    #[tokio::test]
    async fn it_finds_pages_and_keeps_the_contract() -> Result<()> {
        let url = "https://wiki.example/";
        let config = json!({ "pages": { "C guide": url, "Go guide": url, "Rust guide": url } });
        let bench = Bench::rig().plugin(&PLUGIN, config).start().await?;
        let hits = bench.cx().service::<WebSearch>().search(Query::new("rust", 5_usize)).await?;
        assert_eq!(hits, [Hit::new("Rust guide", url)]);
        conformance::web_search::check(bench.cx(), "guide").await.assert_passed();
        Ok(())
    }
}
