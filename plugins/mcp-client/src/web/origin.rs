//! Requests to one server, with its headers and token. `http` follows no redirect to another origin.

use harness_mcp_contract::auth::{Account, McpAuth, NEEDS_LOGIN, Refusal, Wanted};
use harness_mcp_contract::client::Address;
use harness_sdk::prelude::*;
use harness_seams::http::{Http, Request, Response, shown};
use parking_lot::Mutex;
use url::Url;

use crate::message::{self, Outgoing, excerpt};

pub const JSON: &str = "application/json";
pub const EVENTS: &str = "text/event-stream";
/// How often a request is sent while the server refuses its token.
const TRIES: usize = 3;
/// How much of an error's body is read.
const ERROR_BODY: usize = 64 * 1024;

pub struct Origin {
    pub cx: Context,
    pub url: Url,
    headers: Vec<(String, String)>,
    account: Option<Account>,
    /// For ending the session when `mcp-auth` has already stopped.
    last_token: Mutex<Option<Secret>>,
}

impl Origin {
    pub fn new(cx: &Context, address: &Address) -> Result<Arc<Self>> {
        let url =
            Url::parse(&address.url).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            Error::config("the server's `url` is not an http or https URL")
                .at(shown(&address.url))
                .remedy("write it like `https://example.com/mcp`")
        })?;
        let headers = address.headers.iter().map(|(name, it)| (name.clone(), it.expose().into()));
        let has_own = address.headers.keys().any(|it| it.eq_ignore_ascii_case("authorization"));
        let account = address.account.clone().filter(|_| !has_own);
        Ok(Arc::new(Self {
            cx: cx.clone(),
            url,
            headers: headers.collect(),
            account,
            last_token: Mutex::default(),
        }))
    }

    pub fn request(&self, method: &str, accept: &str) -> Request {
        let request = Request::new(method, self.url.as_str()).patient(true);
        request.headers(vec![("accept".into(), accept.into())])
    }

    pub fn post(&self, message: &Outgoing) -> Request {
        let mut request = self.request("POST", &format!("{JSON}, {EVENTS}"));
        request.headers.push(("content-type".into(), JSON.into()));
        request.body(Blob::from(message.json.to_string()))
    }

    /// Gives any response but 401 and 403, the only ones after which it sends again. `message` is
    /// marked as sent for as long as the server may have acted on it.
    pub async fn send(
        &self,
        cx: &Context,
        mut request: Request,
        message: Option<&Outgoing>,
    ) -> Result<Response> {
        let set_sent = |is_sent| message.iter().for_each(|it| it.set_sent(is_sent));
        let is_set = |name: &str| request.headers.iter().any(|it| it.0.eq_ignore_ascii_case(name));
        let others: Vec<_> = self.headers.iter().filter(|it| !is_set(&it.0)).cloned().collect();
        request.headers.extend(others);
        let (mut token, mut tries) = (self.token(cx, None).await?, 1);
        loop {
            let mut request = request.clone();
            let bearer = token.as_ref().map(|token| format!("Bearer {}", token.expose()));
            request.headers.extend(bearer.map(|bearer| ("authorization".into(), bearer)));
            set_sent(true);
            let response = cx.service::<Http>().send(request).await.inspect_err(|error| {
                set_sent(error.details["sent"] != false && !error.is(code::INVALID));
            })?;
            // A gateway's 408 or 499 says nothing of the server behind it, and 303 means "done".
            set_sent(!matches!(response.status, 301 | 307 | 308 | 400..=407 | 409..=431));
            if !matches!(response.status, 401 | 403) {
                return Ok(response);
            }
            let challenges = response.headers.iter().filter(|it| it.0 == "www-authenticate");
            let challenge = Vec::from_iter(challenges.map(|it| &*it.1)).join(", ");
            let mut refusal = Refusal::new(response.status).challenge(challenge);
            refusal.token = token.clone();
            let next = if tries < TRIES { self.token(cx, Some(refusal)).await? } else { None };
            if next.is_none() || next == token {
                return Err(self.denied(response, token.is_some()).await);
            }
            (token, tries) = (next, tries + 1);
        }
    }

    async fn token(&self, cx: &Context, refusal: Option<Refusal>) -> Result<Option<Secret>> {
        let Some(account) = &self.account else { return Ok(None) };
        let mut wanted = Wanted::new(account.clone());
        wanted.refusal = refusal;
        match cx.service::<McpAuth>().token(wanted).await {
            Err(error) if error.is(code::UNAVAILABLE) => Ok(self.last_token.lock().clone()),
            outcome => outcome.inspect(|token| self.last_token.lock().clone_from(token)),
        }
    }

    async fn denied(&self, response: Response, had_token: bool) -> Error {
        let status = response.status;
        let error = self.failure(response).await.0;
        match &self.account {
            Some(account) if had_token && status == 401 => error
                .recode(NEEDS_LOGIN)
                .remedy(format!("sign in again with `harness mcp login {}`", account.name)),
            _ if had_token => error.remedy("check what your account may do there"),
            _ => error.remedy("check the key in the server's `headers`"),
        }
    }

    /// What a response that is not the one wanted means, and the start of its body.
    pub async fn failure(&self, mut response: Response) -> (Error, String) {
        let body = read(&mut response, ERROR_BODY).await.unwrap_or_default();
        let json: Value = serde_json::from_str(&body).unwrap_or_default();
        let said = [&json["error"]["message"], &json["error_description"], &json["error"]];
        let plain = (!has_type(&response, "text/html")).then_some(body.trim());
        let said = said.into_iter().find_map(Value::as_str).or(plain).filter(|it| !it.is_empty());
        let said = said.map(|text| format!(": {}", excerpt(text))).unwrap_or_default();
        let status = response.status;
        let moved = response.header("location").and_then(|to| self.url.join(to).ok());
        let remedy = match (status, moved) {
            (300..400, Some(to)) => {
                format!("it points to {}; if you trust that, make it the `url`", shown(to.as_str()))
            }
            (429 | 500.., _) => "try again later".into(),
            _ => "check the server's `url`, which often ends in /mcp or /sse".into(),
        };
        let error = Error::failed(format!("the server answered with status {status}{said}"));
        (self.locate(error).remedy(remedy).details(json!({"status": status})), body)
    }

    /// A response that is fine, but of some other kind of server.
    pub fn not_mcp(&self) -> Error {
        self.locate(Error::failed("the server's answer is not MCP"))
            .remedy("check the server's `url`, which often ends in /mcp or /sse")
            .details(json!({"status": 200}))
    }

    pub fn locate(&self, error: Error) -> Error {
        error.at(shown(self.url.as_str()))
    }
}

pub fn has_type(response: &Response, wanted: &str) -> bool {
    let given = response.header("content-type").and_then(|it| it.split(';').next());
    given.is_some_and(|given| given.trim().eq_ignore_ascii_case(wanted))
}

/// The body, unless it is longer than `limit`.
pub async fn read(response: &mut Response, limit: usize) -> Result<String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.body.try_next().await? {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            return Err(message::too_large());
        }
    }
    Ok(String::from_utf8(body).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into()))
}
