//! The adapter, over an `http` that plays back a response in exactly the reads that a test names.

#![allow(clippy::unwrap_used)]

mod answers;
mod calls;
mod errors;
mod framing;
mod requests;
mod support;

#[tokio::test]
async fn it_keeps_the_contract() {
    harness_testkit::conformance::adapter::check(
        &harness_llm_openai::PLUGIN,
        harness_testkit::Wire::Chat,
    )
    .await
    .assert_passed();
}
