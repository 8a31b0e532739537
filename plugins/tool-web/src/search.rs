//! `web_search`.

use harness_html::{MAX_URL_BYTES, one_line};
use harness_sdk::prelude::*;
use harness_seams::tools::Output;
use harness_seams::web_search::{Hit, Query, WebSearch};

use crate::{Call, Web};

const USUAL_HITS: usize = 8;
const MAX_HITS: usize = 20;
const MAX_QUERY_CHARS: usize = 1000;
pub(crate) const NO_ENGINE: &str = "no search engine is set up: under `[plugins.web-search]`, write \
    `use = \"search-searxng\"` with `config.url`, or `use = \"search-brave\"` with `config.api_key`";

/// Search the web.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    query: String,
    /// The most results. Default: 8.
    limit: Option<usize>,
}

pub(crate) async fn hide(cx: Context, _: Arc<Web>) -> Result<Option<String>> {
    Ok(cx.service::<WebSearch>().engine(()).await.err().map(|error| match &error.remedy {
        Some(remedy) => format!("{}: {remedy}", error.message),
        None => error.message.clone(),
    }))
}

pub(crate) async fn run(call: Call, Args { query, limit }: Args) -> Result<Output> {
    let query = query.trim();
    if query.is_empty() || query.chars().count() > MAX_QUERY_CHARS {
        let cause = format!("`query` must have 1 to {MAX_QUERY_CHARS} characters");
        return Err(Error::new(code::INVALID, cause).remedy("give a few words"));
    }
    let limit = limit.unwrap_or(USUAL_HITS).clamp(1, MAX_HITS);
    let hits = call.service::<WebSearch>().search(Query::new(query, limit)).await?;
    if hits.is_empty() {
        return Ok(Output::new("No results.").details(json!({ "empty": true })));
    }
    Ok((1..=limit)
        .zip(&hits)
        .map(|(number, hit)| entry(number, hit))
        .collect::<Vec<_>>()
        .join("\n\n")
        .into())
}

fn entry(number: usize, hit: &Hit) -> String {
    let date =
        if hit.date.is_empty() { String::new() } else { format!(" ({})", line(&hit.date, 40)) };
    let (title, url) = (line(&hit.title, 200), line(&hit.url, MAX_URL_BYTES));
    format!("{number}. {title}{date}\n{url}\n{}", line(&hit.snippet, 500)).trim_end().into()
}

/// On one line, so that an excerpt can't pass for another hit.
fn line(text: &str, most_chars: usize) -> String {
    format!("{:.most_chars$}", one_line(text))
}
