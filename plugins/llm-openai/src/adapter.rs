//! Sends one request.

use std::time::Duration;

use harness_sdk::prelude::*;
use harness_seams::http::{Http, Request};
use harness_seams::llm::{Dispatch, Event};
use harness_seams::message::Origin;

use crate::answer::Answer;
use crate::body::Prompt;
use crate::cache::Cache;
use crate::options::Options;
use crate::peer::Peer;
use crate::wire::Dialect;
use crate::{failure, reader};

const MAX_ERROR_BYTES: usize = 64 * 1024;
/// How long an error's body is waited for. Its status says enough without it.
const ERROR_WAIT: Duration = Duration::from_secs(3);

pub(crate) async fn send(
    cx: Context,
    cache: Arc<Cache>,
    dispatch: Dispatch,
) -> Result<Stream<Event>> {
    let options = Options::read(&dispatch.options)?;
    let peer = Peer::new(&dispatch, &options);
    let route = &dispatch.request.header.route;
    let origin = Origin::new(&route.provider, &route.model);
    let prompt = Prompt::convert(&dispatch.request, &Dialect::new(&origin, &options), &cache)?;
    let request = Request::new("POST", &peer.url)
        .headers(headers(&dispatch, &options))
        .body(Blob::from(prompt.body(&route.model, &options)?));

    let mut response = cx.service::<Http>().send(request).await?;
    if !(200..300).contains(&response.status) {
        let mut body = Vec::new();
        let read = async {
            while let Some(Ok(more)) = response.body.next().await {
                body.extend(more.iter().take(MAX_ERROR_BYTES - body.len()));
                if body.len() == MAX_ERROR_BYTES {
                    break;
                }
            }
        };
        let _ = cx.unless_cancelled(cx.timeout(ERROR_WAIT, read)).await?;
        return Err(failure::refused(&peer, &response, &String::from_utf8_lossy(&body)));
    }
    Ok(reader::events(&cx, response.body, Answer::new(peer, origin, prompt)))
}

fn headers(dispatch: &Dispatch, options: &Options) -> Vec<(String, String)> {
    let key = dispatch.api_key.as_ref().map(|key| match &options.key_header {
        Some(name) => (name.clone(), key.expose().to_owned()),
        None => ("authorization".into(), format!("Bearer {}", key.expose())),
    });
    [("content-type".into(), "application/json".into())].into_iter().chain(key).collect()
}
