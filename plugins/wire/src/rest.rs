//! Requests that get one whole answer, with the keys, errors and second tries that a chat has.

use std::time::Duration;

use harness_sdk::prelude::*;
use harness_seams::http::{Http, Request, Response, shown};
use harness_seams::llm::error::{OVERFLOW, PROVIDER, RATE_LIMIT};
use harness_seams::models::Access;
use serde::de::DeserializeOwned;
use url::Url;

use crate::exchange::error_body;
use crate::failure;
use crate::peer::{Peer, joined};

const PAUSES_MS: [u64; 3] = [250, 1000, 4000];
/// A server that asks for a longer pause is not waited for.
const MAX_PAUSE_MS: u64 = 60_000;
const MAX_JSON_BYTES: usize = 128 << 20;
const MAX_REDIRECTS: usize = 5;

/// One path of a provider.
pub struct Endpoint<'a> {
    cx: &'a Context,
    access: &'a Access,
    peer: Peer,
    path: &'static str,
    is_costly: bool,
}

impl<'a> Endpoint<'a> {
    /// `path` follows the base URL.
    pub fn new(cx: &'a Context, access: &'a Access, path: &'static str) -> Self {
        Self { cx, access, peer: Peer::of(access, path), path, is_costly: false }
    }

    /// A `POST` that may have been carried out is then not sent again.
    #[must_use]
    pub fn costly(self) -> Self {
        Self { is_costly: true, ..self }
    }

    /// `usual`, then the user's fields, then `chosen`. A null removes a field, except in `chosen`.
    pub fn fields(&self, usual: Value, chosen: Value) -> Value {
        let entries = |fields| if let Value::Object(it) = fields { it } else { Default::default() };
        let mut fields = entries(usual);
        fields.extend(self.access.body.clone());
        fields.extend(entries(chosen).into_iter().filter(|(_, value)| !value.is_null()));
        fields.retain(|_, value| !value.is_null());
        fields.into()
    }

    /// A request for the path with `rest` after it, which carries the key.
    pub fn request(&self, method: &str, rest: &str) -> Request {
        let Access { base_url, api_key, headers: own, options, .. } = self.access;
        let key = api_key.as_ref().map(|key| match options["key_header"].as_str() {
            Some(name) => (name.to_owned(), key.expose().to_owned()),
            None => ("authorization".to_owned(), format!("Bearer {}", key.expose())),
        });
        let key = key.filter(|(name, _)| own.iter().all(|(each, _)| each != name));
        let own = own.iter().map(|(name, value)| (name.clone(), value.expose().to_owned()));
        Request::new(method, joined(base_url, &[self.path, rest].concat()))
            .headers(Vec::from_iter(key.into_iter().chain(own)))
    }

    /// Posts JSON.
    pub async fn post(&self, body: &Value) -> Result<Response> {
        self.post_bytes("application/json", Blob::from_json(body)?).await
    }

    /// Posts a form, with a file if there is one: its name, and its bytes.
    pub async fn post_form(&self, fields: &Value, file: Option<(&str, &[u8])>) -> Result<Response> {
        let boundary = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(40));
        let mut body = Vec::new();
        let mut part = |name: &str, more: &str, content: &[u8]| {
            let name = name.replace(['"', '\r', '\n'], "_");
            let head = format!("content-disposition: form-data; name=\"{name}\"{more}");
            body.extend(
                [format!("--{boundary}\r\n{head}\r\n\r\n").as_bytes(), content, b"\r\n"].concat(),
            );
        };
        for (name, value) in fields.as_object().into_iter().flatten() {
            part(name, "", value.as_str().map_or_else(|| value.to_string(), Into::into).as_bytes());
        }
        if let Some((name, bytes)) = file {
            let more = format!("; filename=\"{name}\"\r\ncontent-type: application/octet-stream");
            part("file", &more, bytes);
        }
        body.extend(format!("--{boundary}--\r\n").bytes());
        self.post_bytes(&format!("multipart/form-data; boundary={boundary}"), body.into()).await
    }

    async fn post_bytes(&self, content_type: &str, body: Blob) -> Result<Response> {
        let mut request = self.request("POST", "").body(body);
        request.headers.push(("content-type".into(), content_type.into()));
        self.send(request).await
    }

    /// Gives a response whose status is a success.
    pub async fn send(&self, request: Request) -> Result<Response> {
        let mut pauses = PAUSES_MS.into_iter();
        loop {
            let error = match self.try_once(request.clone()).await {
                Ok(response) => return Ok(response),
                Err(error) => self.peer.without_key(error),
            };
            let is_safe = !self.is_costly || request.method != "POST" || error.is(RATE_LIMIT);
            let pause =
                pauses.next().map(|own| error.details["retry_after_ms"].as_u64().unwrap_or(own));
            match pause.filter(|pause| error.retryable && is_safe && *pause <= MAX_PAUSE_MS) {
                Some(pause) => {
                    self.cx.unless_cancelled(self.cx.sleep(Duration::from_millis(pause))).await?
                }
                None => return Err(error),
            }
        }
    }

    async fn try_once(&self, request: Request) -> Result<Response> {
        let response = match request.method.as_str() {
            "GET" => follow(self.cx, request, |_| false).await?,
            _ => self.cx.service::<Http>().send(request).await?,
        };
        if (200..300).contains(&response.status) {
            return Ok(response);
        }
        Err(self.refusal(response).await)
    }

    /// The error that a response with another status stands for.
    pub async fn refusal(&self, mut response: Response) -> Error {
        let body = error_body(self.cx, &mut response).await.unwrap_or_default();
        let error = failure::refused(&self.peer, &response, &body);
        if !error.is(OVERFLOW) {
            return self.peer.without_key(error);
        }
        let cause = format!("the input is too long for the model: {}", self.quote(&body));
        self.error(cause).recode(code::INVALID).remedy("send shorter texts")
    }

    /// The error that a server reports within an answer.
    pub fn reported(&self, report: &Value) -> Error {
        self.peer.without_key(failure::reported(&self.peer, &report.to_string()))
    }

    /// The whole body, which may have at most `limit` bytes.
    pub async fn bytes(&self, mut response: Response, limit: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while let Some(more) = response.body.try_next().await? {
            if bytes.len() + more.len() > limit {
                let cause = format!("the server's answer has more than {} MiB", limit >> 20);
                return Err(self.error(cause).remedy("ask for less"));
            }
            bytes.extend_from_slice(&more);
        }
        Ok(bytes)
    }

    /// The body, which must be JSON of this shape.
    pub async fn json<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let bytes = self.bytes(response, MAX_JSON_BYTES).await?;
        serde_json::from_slice(&bytes).map_err(|_| self.foreign(&bytes))
    }

    /// The error for a body that is something else than was asked for.
    pub fn foreign(&self, body: &[u8]) -> Error {
        let start = String::from_utf8_lossy(&body[..body.len().min(4096)]);
        self.peer.without_key(failure::foreign(&self.peer, &start))
    }

    /// An error of the provider's, placed at this path.
    pub fn error(&self, cause: impl Into<String>) -> Error {
        self.peer.without_key(self.peer.error(PROVIDER, cause))
    }

    /// The server's own words, as one short line without secrets.
    pub fn quote(&self, words: &str) -> String {
        self.peer.quote(words)
    }
}

/// Sends a request along its redirects, up to one for which `will_do`. Of its headers only `range`
/// goes to another origin.
pub async fn follow(
    cx: &Context,
    mut request: Request,
    will_do: fn(&Response) -> bool,
) -> Result<Response> {
    for _ in 0..=MAX_REDIRECTS {
        let response = cx.service::<Http>().send(request.clone()).await?;
        let location = response
            .header("location")
            .filter(|_| (300..400).contains(&response.status) && !will_do(&response));
        let Some(location) = location else { return Ok(response) };
        let from = Url::parse(&request.url)?;
        let to = from.join(location)?;
        if (from.scheme(), to.scheme()) == ("https", "http") {
            let cause =
                format!("the server redirects to {}, which is not encrypted", shown(to.as_str()));
            return Err(Error::new(PROVIDER, cause).at(shown(&request.url)));
        }
        request.headers.retain(|(name, _)| name == "range" || to.origin() == from.origin());
        request.url = to.into();
    }
    Err(Error::new(PROVIDER, "the server redirects too many times").at(shown(&request.url)))
}
