//! Models: one request, stream and error form, routed to named adapters.

use std::fmt;
use std::ops::AddAssign;

use harness_sdk::hook::{Serial, Waterfall};
use harness_sdk::prelude::*;
use harness_sdk::{List, Secret};

use crate::message::{Media, Message, Text};
use crate::scope::TOOLS;
use crate::session::events::Spent;

service! {
    /// Sends requests to the configured model.
    pub struct Llm = "llm" version 1;
    pub trait LlmProvider {
        /// The route of the scope's session: the one [chosen](Llm::choose), else the configured one.
        /// Fails with `config` if it can't work, say for lack of a key.
        fn route(()) -> Route;
        /// Runs [`LlmStream`] around the route's adapter. The stream ends with
        /// [`Event::Done`] or with an error.
        fn stream(Request) -> Stream<Event>;
    } optional {
        /// The routes to try, in order, when the configured one has failed for good.
        fn fallbacks(()) -> Vec<Route>;
        /// Changes the route of the scope's session from its next turn on, and logs that there.
        fn choose(Pick) -> Route;
        /// The providers that can be named.
        fn providers(()) -> Vec<Preset>;
        /// Asks a provider for the names of its models, which also tries the key.
        fn models(Account) -> Vec<String>;
    }
}

/// Wraps each model request, for retry, failover and metering. A listener may change the route;
/// a change to the content is ignored, since the log would not show it.
pub struct LlmStream;

impl Waterfall for LlmStream {
    const NAME: &'static str = "llm/stream";
    type Input = Request;
    type Output = Stream<Event>;
}

/// Told once of what each answered request cost, in its scope, with any missing count estimated. Unlike an
/// observer, a listener misses none, and its error fails the request. Answer `None`.
pub struct LlmSpent;

impl Serial for LlmSpent {
    const NAME: &'static str = "llm/spent";
    type Input = Spent;
    type Output = bool;
}

/// The adapters, each of which speaks one wire protocol.
pub struct Adapters;

impl List for Adapters {
    const NAME: &'static str = "llm/adapters";
    type Item = Adapter;
}

/// The codes of a failed request, besides the SDK's. `details` may hold the HTTP `status`, and
/// `retry_after_ms`.
pub mod error {
    /// The key was refused.
    pub const AUTH: &str = "auth";
    /// The history does not fit the model's window. If a listener chose that model, `details` has
    /// its `route`.
    pub const OVERFLOW: &str = "context_overflow";
    /// Any other error that the provider reported.
    pub const PROVIDER: &str = "provider";
    /// The account's quota or credit is spent.
    pub const QUOTA: &str = "quota";
    /// Too many requests or tokens for now.
    pub const RATE_LIMIT: &str = "rate_limit";
    /// The stream ended before its terminal marker.
    pub const TRUNCATED: &str = "truncated";
}

/// The samples a second of [`Event::Audio`].
pub const SPEECH_RATE: u32 = 24_000;

/// One item of a model's answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "events are passed on one by one, not stored")]
pub enum Event {
    /// More text. An adapter joins the deltas that arrive together.
    Text(Text),
    /// More reasoning.
    Reasoning(Text),
    /// More speech, as `audio/pcm`: 16 bits, little-endian, mono, at [`SPEECH_RATE`].
    Audio(Media),
    /// All that came before is void: the request is being sent again.
    Restart,
    /// The whole answer.
    Done(Completion),
    /// A kind that this version does not know.
    #[serde(other)]
    Unknown,
}

/// Why the model stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// It finished, with or without tool calls.
    End,
    /// It reached its output limit.
    Length,
    /// It, or the provider's filter, declined.
    Refusal,
    /// A reason that this version does not know.
    #[serde(other)]
    Unknown,
}

record! {
    /// Which model answers. It holds no secret, and is logged.
    #[derive(Clone, PartialEq)]
    pub struct Route {
        /// The provider's name.
        provider: String,
        /// The model's name.
        model: String,
    } optional {
        /// The model's window in tokens, if it is known.
        context_window: Option<u64>,
        /// The most tokens in one answer, if a limit is set.
        max_output_tokens: Option<u64>,
        /// Which of the router's configured endpoints, if not the first.
        endpoint: String,
        /// The model takes no tools. Adapters send none, and turn past calls and results into text.
        no_tools: bool,
        /// The model takes no images or PDFs. Adapters put a note in their place.
        no_media: bool,
        /// How hard it thinks, if that is set.
        effort: String,
        /// If there are any, it is offered only these tools.
        tools: Vec<String>,
        /// It is small, and is told as little as will do.
        brief: bool,
        /// It was chosen for one capability, so no fallback may stand in for it.
        sole: bool,
    }

    /// A change of route. What is empty stays as it is.
    #[derive(Clone, Default, PartialEq)]
    pub struct Pick {} optional {
        /// The provider's name.
        provider: String,
        /// The model's name.
        model: String,
        /// How hard it thinks; `default` leaves that to the provider.
        effort: String,
    }

    /// A provider that can be named.
    #[derive(Clone, PartialEq)]
    pub struct Preset {
        /// Its name.
        name: String,
    } optional {
        /// Its default model, if it has one.
        model: String,
        /// Its default address, if it has one.
        base_url: String,
        /// The environment variable that gives its key, if it takes one.
        key_variable: String,
        /// It can't work without a key.
        needs_key: bool,
        /// A key for it was found.
        has_key: bool,
        /// Its models run in this process, so it has no address.
        in_process: bool,
    }

    /// Whom to ask. What is absent is as for that provider's routes.
    #[derive(Default)]
    pub struct Account {} optional {
        /// The provider's name. The default is that of the session's route.
        provider: String,
        /// Its address. With this, no stored key is sent.
        base_url: String,
        /// The key.
        api_key: Option<Secret>,
    }

    /// All of a request but its history.
    #[derive(Clone, PartialEq)]
    pub struct Header {
        /// Which model answers.
        route: Route,
        /// The system prompt, as UTF-8. It may be empty.
        system: Blob,
        /// A JSON array of [`ToolSpec`](crate::tools::ToolSpec).
        tools: Blob,
    } optional {
        /// The JSON Schema of the answer, for providers that can enforce one.
        output_schema: Value,
    }

    /// One request. Blobs keep their ids from step to step, so an adapter converts each once.
    #[derive(Clone)]
    pub struct Request {
        /// All but the history.
        header: Header,
        /// One JSON [`Message`] each, oldest first.
        messages: Blobs,
    } optional {
        /// How many of the messages are older than this epoch. Reasoning that a provider has
        /// bound to what preceded it is left out of those.
        epoch_start: usize,
        /// What it is for, such as `summary`, if it is not a step of a turn.
        purpose: String,
    }

    /// A finished answer.
    #[derive(Clone, PartialEq)]
    pub struct Completion {
        /// What the model said, with its `origin` set.
        message: Message,
        /// Why it stopped.
        stop: Stop,
    } optional {
        /// What it cost, if the provider said.
        usage: Option<Usage>,
        /// The route that answered, if a listener changed it.
        route: Option<Route>,
    }

    /// Tokens, as the provider counted them.
    #[derive(Clone, Copy, Default, PartialEq)]
    pub struct Usage {
        /// All input, cached or not.
        input_tokens: u64,
        /// All output, reasoning included.
        output_tokens: u64,
    } optional {
        /// The part of the input that was read from the cache.
        cache_read_tokens: u64,
        /// The part of the input that was written to the cache.
        cache_write_tokens: u64,
        /// The part of the output that was reasoning.
        reasoning_tokens: u64,
    }

    /// Speaks one wire protocol.
    pub struct Adapter {
        /// The protocol's name, which presets refer to.
        name: String,
        /// Sends one request.
        stream: Handler<Dispatch, Stream<Event>>,
    }

    /// A request on its way to an adapter. Listeners never see it, since it holds the key.
    pub struct Dispatch {
        /// What to send.
        request: Request,
        /// What precedes the protocol's own path.
        base_url: String,
    } optional {
        /// The key, if the provider takes one.
        api_key: Option<Secret>,
        /// Where that key came from, or would come from, for error messages.
        key_source: String,
        /// Further headers. They replace the adapter's own of the same name.
        headers: Vec<(String, Secret)>,
        /// Further fields for the body. They replace the adapter's own, and `null` removes one.
        body: serde_json::Map<String, Value>,
        /// The provider's quirks and the user's settings, in the adapter's terms.
        options: Value,
    }
}

impl Llm {
    /// The whole answer, for a caller that shows none of it meanwhile.
    pub async fn answer(&self, request: Request) -> Result<Completion> {
        let mut events = self.stream(request).await?;
        while let Some(event) = events.try_next().await? {
            if let Event::Done(completion) = event {
                return Ok(completion);
            }
        }
        Err(Error::new(error::TRUNCATED, "the model's answer ended early").retryable())
    }
}

impl Route {
    /// Narrows a scope to the tools that this model is offered.
    pub fn scope(&self) -> Scope {
        let all = Scope::default();
        if self.tools.is_empty() { all } else { all.grant(TOOLS, &self.tools) }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        let add = |total: &mut u64, more| *total = total.saturating_add(more);
        add(&mut self.input_tokens, more.input_tokens);
        add(&mut self.output_tokens, more.output_tokens);
        add(&mut self.cache_read_tokens, more.cache_read_tokens);
        add(&mut self.cache_write_tokens, more.cache_write_tokens);
        add(&mut self.reasoning_tokens, more.reasoning_tokens);
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::default() {
            return out.write_str("no tokens reported");
        }
        write!(out, "{} tokens in", self.input_tokens)?;
        if self.cache_read_tokens > 0 {
            write!(out, " ({} cached)", self.cache_read_tokens)?;
        }
        write!(out, ", {} out", self.output_tokens)
    }
}
