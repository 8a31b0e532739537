//! The provider, called as its consumers call it.

use harness_sdk::prelude::*;
use harness_seams::web_search::{Hit, Query, WebSearch};
use harness_testkit::Bench;

#[tokio::test]
async fn a_word_of_a_title_finds_the_page() -> Result<()> {
    let pages = json!({ "On call": "https://wiki.example/1", "Style": "https://wiki.example/2" });
    let rig = Bench::rig().plugin(&search_bookmarks::PLUGIN, json!({ "pages": pages }));
    let bench = rig.start().await?;
    let hits = bench.cx().service::<WebSearch>().search(Query::new("style", 5_usize)).await?;
    assert_eq!(hits, [Hit::new("Style", "https://wiki.example/2")]);
    Ok(())
}
