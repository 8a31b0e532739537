//! Waiting for a job, so that the model need not poll.

use std::time::Duration;

use futures::FutureExt;
use futures::future::select_all;
use harness_sdk::prelude::*;
use harness_seams::inbox::{Inbox, Kind};
use harness_seams::tools::Call;

use super::job::{Job, State};
use crate::Bash;

/// Silence for this long at what looks like a prompt is the end of an answer.
const AT_PROMPT: Duration = Duration::from_millis(200);
/// And for this long anywhere else.
const SILENCE: Duration = Duration::from_secs(2);
/// Between two searches of the output.
const SEARCH_PACE: Duration = Duration::from_millis(50);

/// It always ends when the job does, at its limit, on a cancel, and when the person says something.
pub struct Wait {
    limit: Duration,
    text: Option<String>,
    ends_in_silence: bool,
}

impl Wait {
    pub fn new(limit: Duration) -> Self {
        Self { limit, text: None, ends_in_silence: false }
    }

    /// Ends when unread output has this text. Without one, a new prompt on a terminal ends it.
    pub fn until(self, text: Option<String>) -> Self {
        Self { text: text.filter(|text| !text.is_empty()), ..self }
    }

    /// Ends also when the job has fallen silent.
    pub fn answer(self) -> Self {
        Self { ends_in_silence: true, ..self }
    }

    pub async fn on(&self, call: &Call<Bash>, job: &Job) {
        if self.limit.is_zero() {
            return;
        }
        let ends = [
            call.sleep(self.limit).boxed(),
            call.cancelled().boxed(),
            job.ended().boxed(),
            steering(call).boxed(),
            self.output(call, job).boxed(),
        ];
        job.recent.show(call, call.id(), select_all(ends)).await;
    }

    async fn output(&self, cx: &Context, job: &Job) {
        let mut changes = job.recent.changes();
        loop {
            let (is_found, is_at_prompt) = {
                let State { unread, opening, .. } = &mut *job.state.lock();
                let is_at_prompt = unread.screen.as_ref().is_some_and(|it| it.is_at_prompt());
                // A model may plan to wait for a server's first line, which has then come already.
                let has = |text: &String| opening.contains(text) || unread.contains(text);
                let is_found = self.text.as_ref().is_some_and(has);
                (is_found, is_at_prompt && unread.is_fresh())
            };
            let patience = match self.text {
                Some(_) if is_found => return,
                Some(_) => cx.sleep(SEARCH_PACE).map(|()| Duration::MAX).await,
                None if is_at_prompt => AT_PROMPT,
                None if self.ends_in_silence => SILENCE,
                None => Duration::MAX,
            };
            if cx.timeout(patience.min(self.limit), changes.changed()).await.is_err() {
                return;
            }
        }
    }
}

/// Resolves when the person's steering waits, since that is delivered only after this call.
async fn steering(cx: &Context) {
    if let Ok(mut lists) = cx.service::<Inbox>().watch(()).await {
        while let Some(Ok(letters)) = lists.next().await {
            if letters.iter().any(|letter| letter.kind == Kind::Steering) {
                return;
            }
        }
    }
    std::future::pending().await
}
