//! Web search through a SearXNG server.

use harness_sdk::prelude::*;
use harness_seams::http::Http;
use harness_seams::web_search::{Hit, Query, WebSearch, WebSearchProvider};
use harness_search_client::{Endpoint, hits};

/// Which server to ask.
#[derive(Deserialize, JsonSchema)]
struct Config {
    /// The server, such as `http://localhost:8888`. It must have the `json` format enabled.
    url: Option<String>,
}

plugin! {
    name: "search-searxng",
    config: Config,
    provides: [WebSearch],
    needs: [Http],
    start: async |cx: Context, config: Arc<Config>| {
        let key = format!("{}.url", cx.row());
        let endpoint = config.url.as_ref().map(|url| Endpoint::new(url, "/search", &key));
        cx.provide::<WebSearch>(Arc::new(Searxng { endpoint: endpoint.transpose()?, key }))
    },
}

struct Searxng {
    endpoint: Option<Endpoint>,
    key: String,
}

impl Searxng {
    fn endpoint(&self) -> Result<&Endpoint> {
        self.endpoint.as_ref().ok_or_else(|| {
            Error::config("SearXNG has no server").remedy(format!("set `{}`", self.key))
        })
    }
}

#[async_trait]
impl WebSearchProvider for Searxng {
    async fn engine(&self, _: Context, (): ()) -> Result<String> {
        self.endpoint().map(|_| "SearXNG".into())
    }

    async fn search(&self, cx: Context, query: Query) -> Result<Vec<Hit>> {
        let (endpoint, words) = (self.endpoint()?, literal(&query.text));
        let (status, answer) = endpoint.get(&cx, &[("q", &words), ("format", "json")], &[]).await?;
        if status != 200 || !answer["results"].is_array() {
            let remedy = match status {
                403 => "add `json` to `search.formats` in the server's settings.yml".into(),
                429 => "wait, or exempt this machine from the server's limiter".into(),
                _ => format!("check `{}`, and that the server is running", self.key),
            };
            let cause = format!("SearXNG gave no list of results (status {status})");
            return Err(endpoint.failed(cause).remedy(remedy));
        }
        let hits = hits(&answer["results"], "content", "publishedDate", query.limit);
        let failures = answer["unresponsive_engines"].as_array().map_or(0, Vec::len);
        if hits.is_empty() && failures > 0 {
            let cause = format!("SearXNG found nothing, but {failures} of its engines failed");
            return Err(endpoint.failed(cause).remedy("try other words, or try again later"));
        }
        Ok(hits)
    }
}

/// SearXNG obeys a word such as `!images`, `!!g`, `:fr` or `<3`, unless it is in quotes.
fn literal(text: &str) -> String {
    let words = text.split(|it: char| it.is_whitespace() || it.is_control());
    let quoted = words.filter(|word| !word.is_empty()).map(|word| match word.as_bytes() {
        [b'!' | b':', ..] | [b'<', b'0'..=b'9', ..] => format!("\"{word}\""),
        _ => word.into(),
    });
    quoted.collect::<Vec<_>>().join(" ")
}
