//! The adapter, over an `http` that plays back a response in exactly the reads that a test names.

#![allow(clippy::unwrap_used)]

mod answers;
mod calls;
mod errors;
mod framing;
mod requests;
mod support;

harness_testkit::adapter_conformance!(harness_llm_openai::PLUGIN, harness_testkit::Wire::Chat);
