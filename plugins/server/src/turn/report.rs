//! What a turn has come to, from its events.

use harness_sdk::prelude::*;
use harness_seams::agent::TurnStatus;
use harness_seams::session::events::{
    AssistantMessage, RequestHeader, Spent, TurnEnd, TurnStart, UsageRecorded,
};
use harness_seams::session::{EventData, Read, Session};
use harness_seams::structured::{Draft, Structured};

use super::event::OTHER_TRIES;
use super::{Line, Live, Waiting};
use crate::fault::Fault;

/// The types of event that a [`Tally`] needs, and `more`.
pub fn tallied(more: &[&str]) -> Vec<String> {
    let own = [TurnStart::TYPE, AssistantMessage::TYPE, UsageRecorded::TYPE, TurnEnd::TYPE];
    own.iter().chain(&OTHER_TRIES).chain(more).map(|kind| String::from(*kind)).collect()
}

/// The newest turn among the events that it was given.
#[derive(Clone, Default)]
pub struct Tally {
    /// The sequence number of its start, or of the model's last message or try in it; 0 before it starts.
    pub mark: u64,
    text: String,
    spent: Spent,
    /// What the last header that it was given holds the answer to. That may be an earlier turn's.
    schema: Value,
    pub ending: Option<(TurnStatus, Option<Error>)>,
}

impl Tally {
    pub fn add(&mut self, line: &Line) {
        if line.is::<TurnStart>() {
            *self = Self { mark: line.seq, schema: self.schema.take(), ..Self::default() };
        } else if let Some(header) = line.get::<RequestHeader>() {
            self.schema = header.output_schema;
        } else if self.mark == 0 {
            // What comes first may close a turn that a crash left open.
        } else if line.is_another_try() {
            self.mark = line.seq;
        } else if line.is::<AssistantMessage>() {
            let message = line.event().and_then(|event| event.message);
            self.text = message
                .filter(|it| it.calls().next().is_none())
                .map(|it| it.text())
                .unwrap_or_default();
            self.mark = line.seq;
        } else if let Some(recorded) = line.get::<UsageRecorded>() {
            self.spent = recorded.turn;
        } else if let Some(end) = line.get::<TurnEnd>() {
            if self.spent == Spent::default() {
                self.spent.usage = end.usage;
            }
            self.ending = Some((end.status, end.error));
        }
    }
}

/// Where a turn stands.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    AwaitingApproval,
    AwaitingAnswer,
    Completed,
    Cancelled,
    Blocked,
    Limit,
    Interrupted,
    Error,
}

/// A turn, as far as it has come.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Turn")]
pub struct Report {
    pub session_id: String,
    pub status: Status,
    /// The answer.
    text: String,
    /// The answer as JSON, if a schema was given and the turn has completed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    usage: Usage,
    /// Why it did not complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Fault>,
    #[serde(skip)]
    pub cause: Option<Error>,
    #[serde(flatten)]
    waiting: Waiting,
}

/// What a turn has cost.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Usage {
    input_tokens: u64,
    output_tokens: u64,
    /// The part of the input that was read from the provider's cache.
    cache_read_tokens: u64,
    /// The part that was written to it.
    cache_write_tokens: u64,
    /// US dollars, or null if the model has no known price.
    cost: Option<f64>,
}

/// A turn that a client may ask about.
pub struct Turned {
    /// It may read the session.
    pub cx: Context,
    pub is_admin: bool,
    pub session: String,
    /// It is the first to start after this sequence number. Without one, it is the session's last.
    pub after: Option<u64>,
    pub schema: Value,
    pub live: Option<Arc<Live>>,
}

impl Turned {
    /// Until it ends, or needs the person.
    pub async fn wait(&self) {
        if let Some(live) = &self.live {
            live.until(|state| state.has_ended || !state.waiting.is_empty()).await;
        }
    }

    /// Until then a new session has no log, and a refusal would be lost. A worker's turn is stored already.
    pub async fn wait_for_its_start(&self) {
        if let Some(live) = self.live.as_ref().filter(|live| !live.is_remote) {
            live.until(|state| state.has_begun || state.has_ended || !state.waiting.is_empty())
                .await;
        }
    }

    pub async fn report(&self) -> Result<Report> {
        Ok(self.report_of(self.tally().await?).await)
    }

    pub async fn tally(&self) -> Result<Tally> {
        if let Some(live) = &self.live {
            return Ok(live.tally.lock().clone());
        }
        let read = Read::new().id(self.session.clone()).types(tallied(&[RequestHeader::TYPE]));
        let (mut batches, mut tally) =
            (self.cx.service::<Session>().read(read).await?, Tally::default());
        while let Some(batch) = batches.try_next().await? {
            for line in
                Line::all(&batch).filter(|it| it.is::<RequestHeader>() || Some(it.seq) > self.after)
            {
                tally.add(&line);
                if self.after.is_some() && tally.ending.is_some() {
                    return Ok(tally);
                }
            }
        }
        Ok(tally)
    }

    pub async fn report_of(&self, Tally { text, spent, ending, schema, .. }: Tally) -> Report {
        let waiting = self.live.as_ref().map(|live| live.waiting()).unwrap_or_default();
        let (status, cause) = ending.unzip();
        let status = match status {
            Some(TurnStatus::Completed) => Status::Completed,
            Some(TurnStatus::Cancelled) => Status::Cancelled,
            Some(TurnStatus::Blocked) => Status::Blocked,
            Some(TurnStatus::Limit) => Status::Limit,
            Some(TurnStatus::Interrupted) => Status::Interrupted,
            Some(_) => Status::Error,
            None if self.live.is_none() => Status::Interrupted,
            None => waiting.status(),
        };
        let mut output = None;
        let schema = if self.schema.is_null() { schema } else { self.schema.clone() };
        if status == Status::Completed && !schema.is_null() {
            output = self.cx.service::<Structured>().read(Draft::new(schema, &text)).await.ok();
        }
        let (Spent { usage, cost, .. }, cause) = (spent, cause.flatten());
        let usage = Usage {
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            cache_read_tokens: usage.cache_read_tokens,
            cache_write_tokens: usage.cache_write_tokens,
            cost,
        };
        let error = cause.as_ref().map(|cause| Fault::new(cause, self.is_admin));
        Report {
            session_id: self.session.clone(),
            status,
            text,
            output,
            usage,
            error,
            cause,
            waiting,
        }
    }
}

impl Waiting {
    /// That of a turn which has not ended.
    pub fn status(&self) -> Status {
        match self {
            Self { approvals, .. } if !approvals.is_empty() => Status::AwaitingApproval,
            Self { questions, .. } if !questions.is_empty() => Status::AwaitingAnswer,
            _ => Status::Running,
        }
    }
}

/// How a variant is spelt in JSON.
pub fn word(variant: impl Serialize) -> String {
    json!(variant).as_str().unwrap_or_default().into()
}
