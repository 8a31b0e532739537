//! What the clients of search engines share: one bounded request for JSON.

use std::time::Duration;

use harness_sdk::prelude::*;
use harness_seams::http::{Http, Request, shown};
use harness_seams::web_search::Hit;
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 8 << 20;

/// Where an engine answers.
pub struct Endpoint(Url);

impl Endpoint {
    /// `path` under `base`, which may end in it already. `key` is the setting that gave `base`.
    pub fn new(base: &str, path: &str, key: &str) -> Result<Self> {
        let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| {
            Error::config(format!("`{key}` is not an http or https URL"))
                .remedy("write it like `http://localhost:8888`")
        })?;
        let folder = url.path().trim_end_matches('/').trim_end_matches(path).to_owned();
        url.set_path(&(folder + path));
        Ok(Self(url))
    }

    /// The status, and the body: null if that is not JSON.
    pub async fn get(
        &self,
        cx: &Context,
        query: &[(&str, &str)],
        headers: &[(&str, &str)],
    ) -> Result<(u16, Value)> {
        let mut url = self.0.clone();
        url.query_pairs_mut().extend_pairs(query);
        let headers = [("accept", "application/json")].iter().chain(headers);
        let headers: Vec<_> = headers.map(|&(name, value)| (name.into(), value.into())).collect();
        let exchange = async {
            let request = Request::new("GET", url.as_str()).headers(headers);
            let (mut response, mut body) = (cx.service::<Http>().send(request).await?, Vec::new());
            while let Some(blob) = response.body.try_next().await? {
                body.extend_from_slice(&blob);
                if body.len() > MAX_ANSWER_BYTES {
                    return Err(self.failed("the search engine's answer is over 8 MiB"));
                }
            }
            Ok((response.status, serde_json::from_slice(&body).unwrap_or_default()))
        };
        cx.timeout(TIMEOUT, exchange).await.map_err(|error| error.at(shown(url.as_str())))?
    }

    /// An error that names this place, without its password or query.
    pub fn failed(&self, cause: impl Into<String>) -> Error {
        Error::failed(cause).at(shown(self.0.as_str()))
    }
}

/// The first `limit` of `results` that have a `url`, given the names of two other fields.
pub fn hits(results: &Value, snippet: &str, date: &str, limit: usize) -> Vec<Hit> {
    let hit = |result: &Value| {
        let text = |field: &str| result[field].as_str().unwrap_or_default();
        Some(
            Hit::new(text("title"), result["url"].as_str()?)
                .snippet(text(snippet))
                .date(text(date)),
        )
    };
    results.as_array().into_iter().flatten().filter_map(hit).take(limit).collect()
}
