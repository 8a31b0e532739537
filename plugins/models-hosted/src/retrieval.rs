//! `/embeddings` and `/rerank`, in batches.

use harness_sdk::prelude::*;
use harness_seams::message::estimate_tokens;
use harness_seams::models::{Access, Ranking, Texts};
use harness_wire::rest::Endpoint;

const EMBEDDING_BATCH: usize = 256;
const RERANK_BATCH: usize = 1000;
/// Half of what OpenAI takes, since ours is an estimate.
const BATCH_TOKENS: u64 = 150_000;

#[derive(Deserialize)]
struct Listed<T> {
    #[serde(alias = "results")]
    data: Vec<T>,
}

#[derive(Deserialize)]
struct Embedded {
    index: Option<usize>,
    embedding: Vec<f32>,
}

#[derive(Deserialize)]
struct Judged {
    index: usize,
    relevance_score: f32,
}

pub async fn embed(cx: Context, Texts { texts, access, .. }: Texts) -> Result<Vec<Vec<f32>>> {
    let (endpoint, mut vectors) = (Endpoint::new(&cx, &access, "/embeddings"), Vec::new());
    for batch in batches(&texts, &access, EMBEDDING_BATCH) {
        let usual = json!({ "model": access.model, "encoding_format": "float" });
        let response = endpoint.post(&endpoint.fields(usual, json!({ "input": batch }))).await?;
        let given = endpoint.json::<Listed<Embedded>>(response).await?.data.into_iter().enumerate();
        let given = given.map(|(place, it)| (it.index.unwrap_or(place), it.embedding));
        vectors.extend(in_order(&endpoint, given.collect(), batch.len())?);
    }
    Ok(vectors)
}

pub async fn rerank(
    cx: Context,
    Ranking { query, documents, access, .. }: Ranking,
) -> Result<Vec<f32>> {
    let (endpoint, mut scores) = (Endpoint::new(&cx, &access, "/rerank"), Vec::new());
    for batch in batches(&documents, &access, RERANK_BATCH) {
        let chosen = json!({ "query": query, "documents": batch, "top_n": batch.len() });
        let response =
            endpoint.post(&endpoint.fields(json!({ "model": access.model }), chosen)).await?;
        let given = endpoint.json::<Listed<Judged>>(response).await?.data.into_iter();
        let given = given.map(|it| (it.index, it.relevance_score));
        scores.extend(in_order(&endpoint, given.collect(), batch.len())?);
    }
    Ok(scores)
}

/// An empty text, which providers refuse, goes as a space.
fn batches<'a>(texts: &'a [String], access: &Access, usual: usize) -> Vec<Vec<&'a str>> {
    let most = access.options["batch_size"].as_u64().map_or(usual, |size| size as usize);
    let (mut batches, mut tokens) = (Vec::<Vec<&str>>::new(), 0);
    for text in texts.iter().map(|text| if text.is_empty() { " " } else { text }) {
        let more = estimate_tokens(text);
        tokens += more;
        match batches.last_mut() {
            Some(batch) if batch.len() < most && tokens <= BATCH_TOKENS => batch.push(text),
            _ => {
                batches.push(vec![text]);
                tokens = more;
            }
        }
    }
    batches
}

fn in_order<T>(
    endpoint: &Endpoint<'_>,
    mut given: Vec<(usize, T)>,
    count: usize,
) -> Result<Vec<T>> {
    given.sort_by_key(|(index, _)| *index);
    if !given.iter().map(|(index, _)| *index).eq(0..count) {
        let cause = format!(
            "the server gave {} results for {count} texts, or numbered them wrongly",
            given.len()
        );
        return Err(endpoint.error(cause).remedy("if it takes fewer at once, set `batch_size`"));
    }
    Ok(given.into_iter().map(|(_, result)| result).collect())
}
