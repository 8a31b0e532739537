//! A bench with the adapter.

use harness_testkit::Wire;
pub use harness_testkit::conformance::adapter::{KEY, Played, Subject, sse};

pub async fn start() -> Subject {
    Subject::start(&harness_llm_openai::PLUGIN, Wire::Chat).await
}
