//! The `web-search` suite.

use harness_sdk::prelude::*;
use harness_seams::web_search::Hit;
use harness_testkit::conformance::web_search::check_scripted;

fn answer(hits: &[Hit]) -> String {
    let result = |hit: &Hit| json!({"title": hit.title, "url": hit.url, "content": hit.snippet});
    json!({"results": Vec::from_iter(hits.iter().map(result))}).to_string()
}

#[tokio::test]
async fn it_keeps_the_contract() {
    let config = json!({"url": "http://engine.test"});
    check_scripted(&harness_search_searxng::PLUGIN, config, answer).await.assert_passed();
}
