//! The `shell` suite, under each sandbox.

use harness_sdk::prelude::*;
use harness_testkit::conformance;

use crate::try_boot;

async fn check(backend: &str) {
    let bench = try_boot(json!({"backend": backend, "caches": false})).await.unwrap();
    conformance::shell::check(bench.cx()).await.assert_passed();
    bench.stop().await;
}

#[tokio::test]
async fn it_keeps_the_contract_with_bubblewrap() {
    check("bubblewrap").await;
}

#[tokio::test]
async fn it_keeps_the_contract_with_landlock() {
    check("landlock").await;
}
