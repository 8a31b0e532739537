//! Makes one call as the caller, and tells the model what came of it.

use std::collections::BTreeMap;
use std::time::Duration;

use harness_masks::lent::scrub;
use harness_sdk::prelude::*;
use harness_seams::apis::{Api, Location, Mode, Operation, TARGETS};
use harness_seams::credentials::Credentials;
use harness_seams::http::{Http, Request, Response};
use harness_seams::tools::{Output, Status, ToolUse};
use url::Url;

use crate::style::encoded;
use crate::{Config, body, invalid, request, review};

const MAX_REDIRECTS: usize = 3;
/// A response is read this far, so that JSON can lose its indentation before it is cut.
const MAX_READ_BYTES: usize = 2 << 20;
/// Those that help with the next call. No other is shown, since a header may set a cookie.
const SHOWN_HEADERS: [&str; 6] =
    ["location", "link", "etag", "retry-after", "x-total-count", "x-next-page"];
const DOUBT: &str = "It may have taken effect. Don't repeat it: read the data to see whether it did, and tell the user.";

pub async fn run(cx: Context, config: Arc<Config>, api: Arc<Api>, used: ToolUse) -> Result<Output> {
    let operation = api
        .operations
        .iter()
        .find(|it| it.name == used.name)
        .ok_or_else(|| invalid("the API has no such operation"))?;
    let unsent = |error: Error| error.context("Nothing was sent");
    let (base, token) =
        (base(&cx, &api).map_err(unsent)?, token(&cx, operation).await.map_err(unsent)?);
    let token = token.as_ref().map(Secret::expose);
    let (mut request, path) =
        request::head(&base, operation, &used.arguments, token).map_err(unsent)?;
    if let Some((media_type, bytes)) =
        body::of(&cx, operation, &used.arguments).await.map_err(unsent)?
    {
        request.headers.push(("content-type".into(), media_type));
        request.body = Some(bytes.into());
    }
    // Some servers answer 411 without it.
    if ["POST", "PUT", "PATCH"].contains(&&*operation.method)
        && request.body.as_ref().is_none_or(|body| body.is_empty())
    {
        request.headers.push(("content-length".into(), "0".into()));
    }
    let sent = operation
        .auth
        .token
        .as_ref()
        .zip(token)
        .map(|(place, token)| request::presented(place, token));
    let forms = Vec::from_iter(token.into_iter().chain(sent.as_deref()));
    let exchange = async {
        let mut response = send(&cx, &base, operation, request, sent.as_deref()).await?;
        let (bytes, ending) = read(&mut response).await;
        Ok((response, bytes, ending))
    };
    let line = format!("{} {path}", operation.method);
    let answered = cx.timeout(Duration::from_secs(config.timeout_s), exchange).await.flatten();
    let (response, bytes, ending) =
        answered.map_err(|error| unanswered(operation, &line, error, &forms))?;

    let mut text = format!("HTTP {}", response.status);
    for name in SHOWN_HEADERS {
        text.extend(
            response.header(name).map(|value| format!("\n{name}: {:.1000}", scrub(value, &forms))),
        );
    }
    match response.status {
        502 | 504 if operation.changes_data => {
            text += &format!("\nA gateway gave up on it: outcome unknown. {DOUBT}")
        }
        300..400 if response.status != 304 => text += "\nThe redirect was not followed.",
        _ => {}
    }
    let mut text = scrub(&format!("{text}\n\n{}", readable(&response, &bytes)), &forms);
    let is_cut = text.len() > config.max_result_bytes || ending.is_some();
    if is_cut {
        text.truncate(text.floor_char_boundary(config.max_result_bytes));
        text += &format!(
            "\n[Cut: {}]",
            ending.unwrap_or("the response is longer. Ask for less, with a filter or a page size.")
        );
    }
    let status = if response.status < 400 { Status::Ok } else { Status::Error };
    let details = json!({ "summary": scrub(&format!("{line} → {}", response.status), &forms), "http_status": response.status, "cut": is_cut });
    Ok(Output::new(text.trim_end()).status(status).details(details))
}

fn targets(cx: &Context) -> Result<BTreeMap<String, String>> {
    Ok(cx.label(TARGETS).map(|json| serde_json::from_str(&json)).transpose()?.unwrap_or_default())
}

/// If an API was renamed, a tenant's calls and tokens must not go to its usual target.
pub fn check_targets<'a>(
    cx: &Context,
    names: impl Iterator<Item = &'a String> + Clone,
) -> Result<()> {
    match targets(cx)?.into_keys().find(|name| names.clone().all(|known| known != name)) {
        Some(name) => Err(Error::config(format!(
            "this tenant has a target for the API `{name:.80}`, which is not imported"
        ))
        .remedy("import it under that name, or correct the tenant's `api_targets`")),
        None => Ok(()),
    }
}

fn base(cx: &Context, api: &Api) -> Result<String> {
    review::base(targets(cx)?.get(&api.name).unwrap_or(&api.target), &api.base_path)
}

/// The caller's own, or none. There is no other to fall back on.
async fn token(cx: &Context, operation: &Operation) -> Result<Option<Secret>> {
    let key = &operation.auth.credential_key;
    if operation.auth.mode == Mode::None {
        return Ok(None);
    }
    let found = match cx.service::<Credentials>().get(key.clone()).await {
        Err(error) if error.is(code::UNAVAILABLE) => None,
        found => found?,
    };
    if found.is_none() && operation.auth.mode != Mode::Optional {
        return Err(Error::new(
            code::DENIED,
            format!("this request came with no `{key}` in `context.credentials`"),
        )
        .remedy(
            "Tell the user that they are not signed in to that system. Don't ask them for a token.",
        ));
    }
    Ok(found)
}

/// Only a redirect that stays within the API is followed. A change follows only those that say it was not made.
async fn send(
    cx: &Context,
    base: &str,
    operation: &Operation,
    mut request: Request,
    token: Option<&str>,
) -> Result<Response> {
    let http = cx.service::<Http>();
    for _ in 0..MAX_REDIRECTS {
        let response = http.send(request.clone()).await?;
        let is_followed = matches!(response.status, 307 | 308)
            || operation.method == "GET"
                && !operation.changes_data
                && matches!(response.status, 301..=303);
        let next = response
            .header("location")
            .filter(|_| is_followed)
            .and_then(|to| Url::parse(&request.url).ok()?.join(to).ok());
        let Some(mut next) = next.filter(|next| {
            next.as_str().starts_with(&format!("{base}/")) && !request::climbs(next.path())
        }) else {
            return Ok(response);
        };
        if let Some((place, token)) =
            operation.auth.token.as_ref().filter(|it| it.location == Location::Query).zip(token)
            && next.query_pairs().all(|(name, _)| name != place.name)
        {
            let before = next.query().map(|query| format!("{query}&")).unwrap_or_default();
            next.set_query(Some(&format!("{before}{}={}", encoded(&place.name), encoded(token))));
        }
        request.url = next.into();
    }
    http.send(request).await
}

/// The body, and why it is not whole if it is not.
async fn read(response: &mut Response) -> (Vec<u8>, Option<&'static str>) {
    let mut bytes = Vec::new();
    while bytes.len() < MAX_READ_BYTES {
        match response.body.try_next().await {
            Ok(Some(chunk)) => bytes.extend_from_slice(&chunk),
            Ok(None) => return (bytes, None),
            Err(_) => return (bytes, Some("the response broke off.")),
        }
    }
    (bytes, Some("the response is far longer. Ask for less, with a filter or a page size."))
}

fn readable(response: &Response, bytes: &[u8]) -> String {
    let media_type = response.header("content-type").unwrap_or("an unknown type");
    if let Some(encoding) = response.header("content-encoding").filter(|it| *it != "identity") {
        return format!(
            "[{} bytes in {encoding:.20}, which was not asked for, and can't be read]",
            bytes.len()
        );
    }
    match harness_encoding::decode_labelled(bytes, media_type) {
        Some(text) if media_type.contains("json") => unindented(&text),
        Some(text) => text,
        None => format!("[{} bytes of {media_type:.80}, which is not text]", bytes.len()),
    }
}

/// No string of JSON has a line break, so this changes no value. Parsing it could round a number.
fn unindented(json: &str) -> String {
    let is_one_value = serde_json::from_str::<serde::de::IgnoredAny>(json).is_ok();
    if is_one_value { json.lines().map(str::trim).collect() } else { json.into() }
}

fn unanswered(operation: &Operation, line: &str, error: Error, forms: &[&str]) -> Error {
    if error.is(code::CANCELLED) {
        return error;
    }
    let cause = scrub(&format!("{line}: {}", error.message), forms);
    match error.details["sent"] == false || error.is(code::INVALID) {
        true => Error::failed(format!("Nothing was sent: {cause}")),
        false if operation.changes_data => {
            Error::new(code::UNKNOWN_OUTCOME, format!("{cause}: outcome unknown.")).remedy(DOUBT)
        }
        false => Error::new(&error.code, cause),
    }
}
