//! Sorts what went wrong into the seam's codes, each with its remedy.

use harness_sdk::prelude::*;
use harness_seams::http::{Response, shown};
use harness_seams::llm::error::{AUTH, OVERFLOW, PROVIDER, QUOTA, RATE_LIMIT, TRUNCATED};

use crate::peer::Peer;
use crate::wait;

const OVERFLOW_WORDS: &[&str] = &[
    "context_length_exceeded",
    "exceeds the context window",
    "maximum context length",
    "prompt is too long",
    "exceed context limit",
    "request_too_large",
    "exceeds the maximum number of tokens",
    "reduce the length of the messages",
    "longer than the model's context length",
    "prompt too long",
    "prompt exceeds max length",
    "range of input length should be",
    "exceeded model token limit",
    "exceeds the available context size",
    "greater than the context length",
];
/// Not "quota" or "billing", which passing limits use too.
const QUOTA_WORDS: &[&str] = &[
    "billing_error",
    "credit_balance_exhausted",
    "_spend_limit_exceeded",
    "credit balance is too low",
    "specified api usage limits",
];
const RATE_WORDS: &[&str] = &["rate limit", "rate_limit", "too many requests"];
const KEY_WORDS: &[&str] = &[
    "invalid_api_key",
    "authentication_error",
    "permission_error",
    "api key not valid",
    "a valid api key",
];
/// Reasoning that was sent back no longer fits what precedes it, or the account.
const STALE_WORDS: &[&str] = &[
    "bound to a different conversation",
    "invalid `signature` in `thinking` block",
    "invalid_encrypted_content",
];
/// Errors inside a stream, which has no status, that the same request would meet again.
const LASTING_WORDS: &[&str] =
    &["invalid_request", "invalid_prompt", "invalid_image", "not_found_error"];

const MAKE_ROOM: &str = "start a new session, or use a model with a larger window";

/// A provider's account of an error.
struct Report {
    /// The HTTP status, or what stands for it in a stream.
    status: Option<u16>,
    code: String,
    message: String,
    /// The whole body, in lower case.
    all: String,
}

struct Verdict {
    code: &'static str,
    cause: &'static str,
    remedy: String,
    retryable: bool,
}

/// The response's status is not a success.
pub(crate) fn refused(peer: &Peer, response: &Response, body: &str) -> Error {
    let report = Report { status: Some(response.status), ..Report::read(body) };
    if let (300..400, Some(target)) = (response.status, response.header("location")) {
        let cause = format!("the server redirects to {}", peer.quote(&shown(target)));
        return peer
            .error(PROVIDER, cause)
            .remedy("if you trust that address, set the base URL to match it")
            .details(json!({ "status": response.status }));
    }
    report.into_error(peer, Some(response))
}

/// An error came inside a successful response.
pub(crate) fn reported(peer: &Peer, body: &str) -> Error {
    Report::read(body).into_error(peer, None)
}

/// The body ended before its terminal marker.
pub(crate) fn truncated(peer: &Peer) -> Error {
    peer.error(TRUNCATED, "the model's answer was cut off before its end")
        .remedy("try again")
        .retryable()
}

/// A chunk could not be read.
pub(crate) fn garbled(peer: &Peer, cause: &serde_json::Error) -> Error {
    let cause = peer.quote(&cause.to_string());
    peer.error(PROVIDER, format!("the server sent a chunk that can't be read: {cause}"))
        .remedy("try again")
        .retryable()
}

/// The body is something else altogether.
pub(crate) fn foreign(peer: &Peer, body: &str) -> Error {
    let words = peer.quote(&plain(body));
    peer.error(PROVIDER, format!("the server's answer is not {}: {words}", peer.answer))
        .remedy(peer.path_remedy())
}

/// The answer passed one of our limits.
pub(crate) fn too_large(peer: &Peer, limit: &str) -> Error {
    peer.error(PROVIDER, format!("the model's answer has more than {limit}"))
        .remedy("the model may be repeating itself: set `llm.max_output_tokens`")
}

/// Whether a refusal is of the reasoning that was sent back.
pub(crate) fn is_stale(body: &str) -> bool {
    let body = body.to_lowercase();
    STALE_WORDS.iter().any(|words| body.contains(words))
}

/// The window filled while the model wrote, or before it could.
pub(crate) fn no_room(peer: &Peer) -> Error {
    peer.error(OVERFLOW, "the conversation leaves the model no room to answer").remedy(MAKE_ROOM)
}

impl Report {
    fn read(body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let json = json.get(0).unwrap_or(&json);
        let places = ["/error", "/choices/0/error", "/x_groq/error"];
        let error = places.iter().find_map(|at| json.pointer(at).filter(|it| !it.is_null()));
        let error = error.unwrap_or(json);
        let mut said = [error, &error["message"], &error["detail"], &json["message"]].into_iter();
        let mut message = said.find_map(Value::as_str).map_or_else(|| plain(body), str::to_owned);
        // OpenRouter's own message says only that the provider behind it failed.
        if let Some(raw) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {}", Self::read(raw).message);
        }
        let code = error["code"].to_string().trim_matches('"').to_owned();
        let status = code.parse().ok().filter(|status| (400..600).contains(status));
        Self { status, code, all: format!("{body} {message}").to_lowercase(), message }
    }

    fn into_error(self, peer: &Peer, response: Option<&Response>) -> Error {
        let Verdict { code, cause, remedy, retryable } = self.judge(peer);
        let mut cause = cause.to_owned();
        let mut details = json!({});
        if let Some(status) = self.status {
            cause += &format!(" (HTTP {status})");
            details["status"] = json!(status);
        }
        let words = peer.quote(&self.message);
        if !words.is_empty() {
            cause += &format!(": {words}");
        }
        let told = response.and_then(|response| response.header("x-should-retry")?.parse().ok());
        let error = peer.error(code, cause).remedy(remedy);
        if !told.unwrap_or(retryable) {
            return error.details(details);
        }
        if let Some(delay) = wait::asked_for(response, &self.all) {
            details["retry_after_ms"] = json!(delay);
        }
        error.details(details).retryable()
    }

    fn judge(&self, peer: &Peer) -> Verdict {
        let says = |words: &[&str]| words.iter().any(|word| self.all.contains(word));
        let is = |status| self.status == Some(status);
        let last = |code, cause, remedy: &str| Verdict {
            code,
            cause,
            remedy: remedy.into(),
            retryable: false,
        };
        let passing =
            |code, cause, remedy| Verdict { retryable: true, ..last(code, cause, remedy) };
        let insufficient = says(&["insufficient_quota"]);

        if is(402)
            || self.code == "1308"
            || says(QUOTA_WORDS)
            || (insufficient && !peer.quota_is_throttling)
        {
            last(QUOTA, "the account's quota is spent", "add credit, or use another provider")
        } else if says(&["request too large"]) && says(&["tokens per min"]) {
            let remedy = "lower `llm.max_output_tokens`, start a new session, or raise that limit";
            last(RATE_LIMIT, "the request is larger than the account's rate limit", remedy)
        } else if is(429) || insufficient || (says(RATE_WORDS) && !is(401)) {
            passing(RATE_LIMIT, "the provider's rate limit was reached", "wait, then try again")
        } else if self.code == "1261" || says(OVERFLOW_WORDS) {
            last(OVERFLOW, "the conversation does not fit the model's window", MAKE_ROOM)
        } else if is(401) || is(403) || says(KEY_WORDS) {
            let source = &peer.key_source;
            match peer.key {
                Some(_) => last(
                    AUTH,
                    "the provider refused the key",
                    &format!("check the key in {source}, and that it may use this model"),
                ),
                None => last(AUTH, "the provider wants a key", &format!("set {source}")),
            }
        } else {
            match self.status {
                Some(404 | 405) => {
                    last(PROVIDER, "the server has no such path or model", &peer.path_remedy())
                }
                Some(407) => {
                    last(PROVIDER, "the proxy wants a password", "put it in the proxy's URL")
                }
                Some(408 | 409 | 500..) => passing(PROVIDER, "the provider failed", "try again"),
                None if !says(LASTING_WORDS) => {
                    passing(PROVIDER, "the provider failed", "try again")
                }
                _ => last(
                    PROVIDER,
                    "the provider refused the request",
                    "check the model's name and settings",
                ),
            }
        }
    }
}

/// A body that has no message field. A web page's title says all that it has to say.
fn plain(body: &str) -> String {
    let title = body.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
    title.map_or(body, |(title, _)| title).to_owned()
}
