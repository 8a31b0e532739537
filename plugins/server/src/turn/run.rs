//! Runs a turn to its end, with or without a client.

use std::time::{Duration, Instant};

use futures::future::join;
use harness_sdk::prelude::*;
use harness_seams::agent::{Agent, Turn, TurnStatus};
use harness_seams::approval::{Approval, Pending};
use harness_seams::records::{Put, path};
use harness_seams::session::events::{AssistantDelta, ToolFinished};
use harness_seams::session::{EventData, Open, Session};

use super::{Admission, Line, Live, word};
use crate::call::Owner;
use crate::{Server, usage};

pub const FOLLOWED: [&str; 2] = [AssistantDelta::TYPE, ToolFinished::TYPE];
/// The sessions whose turn has raised an approval, so that a start after a crash finds them.
const WAITING: &str = "waiting";

pub struct Run {
    pub server: Arc<Server>,
    pub live: Arc<Live>,
    /// The session's writer. A cancel does not reach it.
    pub cx: Context,
    pub admission: Option<Admission>,
    /// Where its `Idempotency-Key` is stored.
    pub record: Option<Vec<String>>,
}

impl Run {
    pub async fn until_its_end(
        self,
        cancellable: Context,
        turn: Turn,
        events: Stream<Blobs>,
        approvals: Option<Stream<Vec<Pending>>>,
    ) -> Result<()> {
        let (began, records) = (Instant::now(), self.server.records());
        let working = async {
            let outcome = cancellable.service::<Agent>().run(turn).await;
            (outcome, self.cx.service::<Session>().close(()).await)
        };
        let mut has_asked = false;
        let ((outcome, closed), followed) = tokio::select! {
            ended = join(working, self.follow(events)) => ended,
            _ = join(self.show(approvals, &mut has_asked), self.limit_waiting()) => return Ok(()),
        };
        let ending = outcome
            .map_or_else(|error| (TurnStatus::Error, Some(error)), |it| (it.status, it.error));
        let ending = if cancellable.is_cancelled() && ending.0 == TurnStatus::Error {
            (TurnStatus::Cancelled, None)
        } else {
            ending
        };
        self.server.metrics.turn(&word(ending.0), began.elapsed());
        let has_begun = self.live.tally.lock().mark > 0;
        let noted = async {
            match (has_begun, &self.record) {
                (true, _) => {
                    usage::add(&self.server, &self.live.owner.tenant, &[("turns", 1.0)]).await?
                }
                (false, Some(record)) => drop(records.remove(record.clone()).await?),
                (false, None) => {}
            }
            if has_asked {
                records.remove(self.waiting_record()).await?;
            }
            Ok(())
        };
        let noted = noted.await;
        self.live.tally.lock().ending = Some(ending);
        closed.and(followed).and(noted)
    }

    fn waiting_record(&self) -> Vec<String> {
        path([WAITING, &self.live.session, &self.live.after.to_string()])
    }

    async fn follow(&self, mut events: Stream<Blobs>) -> Result<()> {
        while let Some(batch) = events.try_next().await? {
            for line in Line::all(&batch) {
                let mut tally = self.live.tally.lock();
                tally.add(&line);
                if let Some(finished) = line.get::<ToolFinished>() {
                    self.server.metrics.tool_call(&word(finished.status));
                } else if let Some(delta) =
                    line.get::<AssistantDelta>().filter(|delta| !delta.reasoning)
                {
                    let (mark, text) = &mut *self.live.partial.lock();
                    if delta.offset == 0 {
                        (*mark, *text) = (tally.mark, delta.text);
                    } else if (*mark, text.len()) == (tally.mark, delta.offset) {
                        *text += &delta.text;
                    }
                }
            }
        }
        Ok(())
    }

    async fn show(&self, approvals: Option<Stream<Vec<Pending>>>, has_asked: &mut bool) {
        let Some(mut approvals) = approvals else { return };
        while let Ok(Some(pending)) = approvals.try_next().await {
            if !pending.is_empty() && !std::mem::replace(has_asked, true) {
                let at = self.waiting_record();
                // Without it, the session's next turn closes the approval instead.
                let _ = self.server.records().put(Put::new(at, json!(self.live.owner))).await;
            }
            self.live.show_approvals(pending);
        }
    }

    /// Nobody can answer a server that has stopped listening. This never returns.
    async fn limit_waiting(&self) {
        let (live, patience) = (&self.live, Duration::from_secs(self.server.config.max_wait_s));
        loop {
            live.until(|state| state.is_waiting()).await;
            let answered = live.state.borrow().decided.len();
            tokio::select! {
                () = live.until(|state| !state.is_waiting() || state.decided.len() > answered) => continue,
                () = self.cx.sleep(patience) => break,
                () = self.server.draining() => break,
            }
        }
        live.cancel();
        std::future::pending().await
    }
}

/// However it ends, its tokens go, its room is free, and then its clients are told.
impl Drop for Run {
    fn drop(&mut self) {
        self.live.credentials.lock().clear();
        let mut all = self.server.turns.live.lock();
        if all.get(&self.live.session).is_some_and(|live| Arc::ptr_eq(live, &self.live)) {
            all.remove(&self.live.session);
        }
        drop((all, self.admission.take()));
        self.live.tally.lock().ending.get_or_insert((TurnStatus::Interrupted, None));
        self.live.state.send_modify(|state| {
            (state.approvals, state.questions, state.has_ended) = (Vec::new(), Vec::new(), true)
        });
    }
}

/// Logs the end of each approval that waited when an earlier process died.
pub async fn abandon_waiting(server: &Server) -> Result<()> {
    for record in server.records().list(path([WAITING])).await? {
        let [_, session, after] = record.path.as_slice() else { continue };
        let abandoning = async {
            let cx = server.within(serde_json::from_value::<Owner>(record.value)?.scope())?;
            let opened = cx.service::<Session>().open(Open::new().id(session.clone())).await?;
            let cx = cx.narrow(&opened.scope())?;
            let recovered = cx.service::<Approval>().recover(after.parse().unwrap_or(0)).await;
            cx.service::<Session>().close(()).await.and(recovered)
        };
        match abandoning.await {
            // Another process still runs it.
            Err(error) if error.is(code::CONFLICT) => continue,
            Err(error) if !error.is(code::NOT_FOUND) => tracing::warn!(
                "an approval of session {session} stays open until its next turn: {error}"
            ),
            _ => {}
        }
        server.records().remove(record.path).await?;
    }
    Ok(())
}
