//! Video jobs: OpenAI's `/videos`, and Zhipu's `/videos/generations`.

use std::time::{Duration, Instant};

use harness_sdk::prelude::*;
use harness_seams::models::{Access, Commission};
use harness_seams::session::events::Notice;
use harness_wire::rest::Endpoint;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::media::{MAX_FILE_BYTES, fetch, given};

/// The pause between two looks doubles from the first to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(10));
const MAX_WAIT: Duration = Duration::from_secs(3600);
/// A cancelled call is dropped soon after.
const WITHDRAWAL: Duration = Duration::from_millis(1000);
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

struct Job<'a> {
    cx: &'a Context,
    commission: &'a Commission,
    /// Where it is asked after.
    endpoint: Endpoint<'a>,
    /// `/ID`.
    path: String,
}

pub async fn make(cx: &Context, own: &Context, commission: &Commission) -> Result<Vec<u8>> {
    let Commission { prompt, size, seconds, access, .. } = commission;
    let (is_zhipu, usual) =
        (access.options["async_videos"] == true, json!({ "model": access.model }));
    let start = Endpoint::new(cx, access, if is_zhipu { "/videos/generations" } else { "/videos" })
        .costly();
    let length = if is_zhipu { "duration" } else { "seconds" };
    let fields =
        start.fields(usual, json!({ "prompt": prompt, "size": given(size), length: seconds }));
    let response =
        if is_zhipu { start.post(&fields).await } else { start.post_form(&fields, None).await };
    let begun: Value = start.json(response?).await?;
    let id = begun["id"]
        .as_str()
        .and_then(given)
        .ok_or_else(|| start.foreign(begun.to_string().as_bytes()))?;

    let endpoint = Endpoint::new(cx, access, if is_zhipu { "/async-result" } else { "/videos" });
    let job =
        Job { cx, commission, endpoint, path: format!("/{}", utf8_percent_encode(id, IN_PATH)) };
    let made = job.follow().await.and_then(|bytes| match bytes.get(4..8) {
        Some(b"ftyp") => Ok(bytes),
        _ => Err(job.endpoint.foreign(&bytes)),
    });
    if !is_zhipu && made.as_ref().is_err_and(|error| cx.is_cancelled() || error.is(code::TIMEOUT)) {
        withdraw(own, access, &job.path).await;
    }
    // With its id, what was paid for can still be fetched.
    made.map_err(|error| error.context(format_args!("the video job `{}`", start.quote(id))))
}

impl Job<'_> {
    async fn follow(&self) -> Result<Vec<u8>> {
        let Self { cx, commission, endpoint, path } = self;
        let (began, mut pause) = (Instant::now(), PAUSES.0);
        while began.elapsed() < MAX_WAIT {
            cx.unless_cancelled(cx.sleep(pause)).await?;
            pause = PAUSES.1.min(pause * 2);
            let state: Value =
                endpoint.json(endpoint.send(endpoint.request("GET", path)).await?).await?;
            let status = state["status"].as_str().or(state["task_status"].as_str());
            match (status, state["video_result"][0]["url"].as_str()) {
                (Some("SUCCESS"), Some(url)) => {
                    return fetch(cx, endpoint, &commission.access, url).await;
                }
                (Some("completed"), _) => {
                    let file =
                        endpoint.send(endpoint.request("GET", &format!("{path}/content"))).await?;
                    return endpoint.bytes(file, MAX_FILE_BYTES).await;
                }
                (Some("failed" | "FAIL"), _) => {
                    let why = endpoint
                        .quote(state["error"]["message"].as_str().unwrap_or("it gave no reason"));
                    return Err(endpoint
                        .error(format!("it failed: {why}"))
                        .remedy("try another prompt"));
                }
                (Some(status @ ("queued" | "in_progress" | "PROCESSING")), _) => {
                    self.tell(status, state["progress"].as_f64(), began).await;
                }
                _ => return Err(endpoint.foreign(state.to_string().as_bytes())),
            }
        }
        Err(Error::new(code::TIMEOUT, "it was not done within an hour")
            .remedy("try a shorter video"))
    }

    async fn tell(&self, status: &str, percent: Option<f64>, began: Instant) {
        let Some(progress) = &self.commission.progress else { return };
        let status = status.to_lowercase().replace('_', " ");
        let line = format!("the video is {status}, after {} s", began.elapsed().as_secs());
        let _ =
            progress.call(self.cx, &Notice::new(line).percent(percent.map(|it| it as u8))).await;
    }
}

async fn withdraw(own: &Context, access: &Access, path: &str) {
    let endpoint = Endpoint::new(own, access, "/videos");
    if let Err(error) =
        own.timeout(WITHDRAWAL, endpoint.send(endpoint.request("DELETE", path))).await.flatten()
    {
        tracing::warn!("a video job may go on, and be charged for: {error}");
    }
}
