//! Asks a provider for the names of its models.

use std::collections::{BTreeMap, HashSet};

use harness_masks::Values;
use harness_sdk::prelude::*;
use harness_seams::http::{Http, Request, shown};
use harness_seams::llm::error::{AUTH, PROVIDER};

use crate::choice::is_name;
use crate::endpoint::Endpoint;

const MAX_BYTES: usize = 16 << 20;
const MAX_MESSAGE_CHARS: usize = 400;

/// How a provider's list differs from OpenAI's. The head of `presets.toml` explains the fields.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Listing {
    key_header: Option<String>,
    headers: BTreeMap<String, String>,
    query: String,
    prefix: String,
    key_check: Option<String>,
}

impl Listing {
    /// `extra` are the user's headers. `secrets` are kept out of errors.
    pub async fn fetch(
        &self,
        cx: &Context,
        endpoint: &Endpoint,
        extra: Vec<(String, Secret)>,
        secrets: &[Secret],
    ) -> Result<Vec<String>> {
        let mut headers = self.headers.clone();
        headers.extend(endpoint.api_key.as_ref().map(|key| match &self.key_header {
            Some(name) => (name.clone(), key.expose().into()),
            None => ("authorization".into(), format!("Bearer {}", key.expose())),
        }));
        headers.extend(extra.into_iter().map(|(name, value)| (name, value.expose().into())));
        let secrets = Vec::from_iter(secrets.iter().chain(&endpoint.api_key).map(Secret::expose));
        let get = async |path: &str, query: &str| {
            let request = Request::new("GET", url(&endpoint.base_url, path, query));
            let answer = get(cx, request.headers(Vec::from_iter(headers.clone()))).await;
            answer.map_err(|error| masked(error, &secrets))
        };
        if let Some(path) = self.key_check.as_ref().filter(|_| endpoint.is_at_home) {
            get(path, "").await?;
        }
        names(&get("/models", &self.query).await?, &self.prefix).ok_or_else(|| {
            let error = Error::new(PROVIDER, "the server's answer is not a list of models");
            let error = error.at(shown(&endpoint.base_url));
            masked(error.remedy("check the address; it usually ends in `/v1`"), &secrets)
        })
    }
}

fn url(base: &str, path: &str, query: &str) -> String {
    let base = base.split('#').next().unwrap_or_default();
    let (base, own_query) = base.split_once('?').unwrap_or((base, ""));
    let queries = Vec::from_iter([own_query, query].into_iter().filter(|it| !it.is_empty()));
    let mark = if queries.is_empty() { "" } else { "?" };
    format!("{}{path}{mark}{}", base.trim_end_matches('/'), queries.join("&"))
}

/// The body of a success, or null if that is not JSON.
async fn get(cx: &Context, request: Request) -> Result<Value> {
    let place = shown(&request.url);
    let mut response = cx.service::<Http>().send(request).await?;
    let mut body = Vec::new();
    while let Some(more) = response.body.try_next().await? {
        body.extend_from_slice(&more);
        if body.len() > MAX_BYTES {
            return Err(Error::new(PROVIDER, "the list of models has more than 16 MiB").at(place));
        }
    }
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let status = response.status;
    if (200..300).contains(&status) {
        return Ok(body);
    }
    let report = body.get(0).unwrap_or(&body);
    let said = [&report["error"]["message"], &report["error"], &report["message"]];
    let said = said.into_iter().find_map(Value::as_str).unwrap_or_default();
    // Gemini refuses a key with a 400.
    let is_about_key = status == 400 && said.to_lowercase().contains("api key");
    let (code, cause) = match status {
        _ if is_about_key || matches!(status, 401 | 403) => (AUTH, "the server refused the key"),
        404 | 405 => (PROVIDER, "the server has no list of models there"),
        _ => (PROVIDER, "the server did not list its models"),
    };
    let colon = if said.is_empty() { "" } else { ": " };
    Err(Error::new(code, format!("{cause} (HTTP {status}){colon}{said}"))
        .at(place)
        .details(json!({ "status": status })))
}

/// Servers repeat keys, whole or in part. It is cut only afterwards, or a part would be left.
fn masked(error: Error, secrets: &[&str]) -> Error {
    let values = Values::from_iter(secrets.iter().copied());
    let mask = |text: &str| {
        let long = secrets.iter().filter(|secret| secret.len() > 3);
        let text = long.fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
        let text = values.replace(&text, "***").replace(char::is_control, " ");
        text.chars().take(MAX_MESSAGE_CHARS).collect::<String>()
    };
    let masked = Error::new(&error.code, mask(&error.message)).details(error.details.clone());
    let masked = error.place.as_deref().map(mask).into_iter().fold(masked, Error::at);
    error.remedy.as_deref().map(mask).into_iter().fold(masked, Error::remedy)
}

/// In the provider's order. Together gives a bare array.
fn names(body: &Value, prefix: &str) -> Option<Vec<String>> {
    let models = match body.get("data") {
        // Ollama, before any model is pulled.
        Some(Value::Null) => &Vec::new(),
        list => list.unwrap_or(body).as_array()?,
    };
    let ids = models.iter().filter_map(|model| model["id"].as_str());
    let ids = ids.map(|id| id.strip_prefix(prefix).unwrap_or(id));
    let mut seen = HashSet::new();
    let ids = ids.filter(|id| !id.is_empty() && is_name(id) && seen.insert(*id));
    Some(ids.map(String::from).collect())
}
