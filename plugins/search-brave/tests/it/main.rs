//! The `web-search` suite.

use harness_sdk::prelude::*;
use harness_seams::web_search::Hit;
use harness_testkit::conformance::web_search::check_scripted;

fn answer(hits: &[Hit]) -> String {
    let escaped =
        |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('\'', "&#x27;");
    let results = hits.iter().map(|hit| {
        json!({"title": escaped(&hit.title), "url": hit.url, "description": escaped(&hit.snippet)})
    });
    json!({"type": "search", "web": {"results": Vec::from_iter(results)}}).to_string()
}

#[tokio::test]
async fn it_keeps_the_contract() {
    let config = json!({"api_key": "key"});
    check_scripted(&harness_search_brave::PLUGIN, config, answer).await.assert_passed();
}
