//! The shape of a chunk, borrowed from its text.

use harness_sdk::prelude::*;
use harness_seams::llm::Usage;
use harness_wire::leaf::{self, Leaf, filled, parsed};
use serde_json::value::RawValue;

/// The names of [`Delta::reasoning`]'s fields, in order of preference.
pub(crate) const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];

/// One event of a stream, or a whole completion.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(crate) struct Chunk<'a> {
    pub choices: Option<Vec<Choice<'a>>>,
    pub usage: Leaf<'a>,
    pub error: Leaf<'a>,
    /// Only an error in the flat form has this.
    pub message: Leaf<'a>,
    pub x_groq: Option<Groq<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(crate) struct Groq<'a> {
    pub usage: Leaf<'a>,
    pub error: Leaf<'a>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(crate) struct Choice<'a> {
    pub delta: Option<Delta<'a>>,
    /// What a whole completion has in place of `delta`.
    pub message: Option<Box<Delta<'a>>>,
    pub finish_reason: Leaf<'a>,
    pub usage: Leaf<'a>,
    pub error: Leaf<'a>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(crate) struct Delta<'a> {
    pub content: Leaf<'a>,
    pub refusal: Leaf<'a>,
    reasoning_content: Leaf<'a>,
    reasoning: Leaf<'a>,
    reasoning_text: Leaf<'a>,
    pub reasoning_details: Leaf<'a>,
    pub tool_calls: Option<Vec<Option<CallDelta<'a>>>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(crate) struct CallDelta<'a> {
    pub index: Leaf<'a>,
    pub id: Leaf<'a>,
    pub function: Option<Function<'a>>,
    pub extra_content: Leaf<'a>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(crate) struct Function<'a> {
    pub name: Leaf<'a>,
    pub arguments: Leaf<'a>,
}

/// An item of a `content` that is an array.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(crate) struct ContentPart<'a> {
    pub text: Leaf<'a>,
    pub thinking: Leaf<'a>,
}

impl<'a> Delta<'a> {
    /// The first field of reasoning that has text, and its name.
    pub fn reasoning(&self) -> Option<(&'static str, &'a RawValue)> {
        let fields = [self.reasoning_content, self.reasoning, self.reasoning_text];
        REASONING_FIELDS
            .into_iter()
            .zip(fields)
            .find_map(|(name, leaf)| Some((name, filled(leaf)?)))
    }
}

/// The counts in a `usage` object, unless it has none.
pub(crate) fn usage(leaf: Leaf<'_>) -> Option<Usage> {
    let usage = parsed(Some(leaf?));
    let count = |places: &[&str]| leaf::count(&usage, places);
    let cached =
        ["/prompt_tokens_details/cached_tokens", "/prompt_cache_hit_tokens", "/cached_tokens"];
    let usage = Usage::new(count(&["/prompt_tokens"]), count(&["/completion_tokens"]))
        .cache_read_tokens(count(&cached))
        .cache_write_tokens(count(&["/prompt_tokens_details/cache_write_tokens"]))
        .reasoning_tokens(count(&["/completion_tokens_details/reasoning_tokens"]));
    (usage != Usage::default()).then_some(usage)
}
