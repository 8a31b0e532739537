//! A session's events as server-sent events. Each is read only when the client has taken the one before, so a
//! slow client holds nothing back and has no queue.

use std::fmt;
use std::io::Write;
use std::str::FromStr;
use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderValue;
use axum::response::Response;
use futures::future::OptionFuture;
use harness_sdk::prelude::*;
use harness_seams::session::events::{
    AssistantDelta, AssistantMessage, StepEnd, ToolOutput, TurnStart,
};
use harness_seams::session::{EventData, Read, Session};
use tokio::sync::watch;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use super::live::{Partial, State};
use super::report::Tally;
use super::{Line, Turned, Waiting, find};
use crate::Server;
use crate::call::Call;
use crate::fault::invalid;
use crate::keys::Key;
use crate::route::response;

/// It keeps proxies from closing a quiet stream, and is how soon a revoked key loses one.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// An event's id: `SEQ`, or `SEQ.BYTES` within the model's next message.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub seq: u64,
    bytes: usize,
}

impl FromStr for Position {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (seq, bytes) = text.trim().split_once('.').unwrap_or((text.trim(), "0"));
        let parsed =
            seq.parse().ok().zip(bytes.parse().ok()).map(|(seq, bytes)| Self { seq, bytes });
        parsed.ok_or_else(|| invalid(format!("`{text:.40}` is not the id of an event")))
    }
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.bytes {
            0 => write!(out, "{}", self.seq),
            bytes => write!(out, "{}.{bytes}", self.seq),
        }
    }
}

struct Feed {
    server: Arc<Server>,
    key: Key,
    turned: Turned,
    /// `None` once there are no more.
    events: Option<Stream<Blobs>>,
    changes: Option<watch::Receiver<State>>,
    /// Watched until a delta has reached the client, who may have joined in a pause of the model's.
    partial: Option<watch::Receiver<Partial>>,
    /// What the client was given from that. Its deltas may still be on their way.
    copied: String,
    /// The last event that ended a text.
    ended: u64,
    heartbeat: Interval,
    /// How far the client has come.
    position: Position,
    tally: Tally,
    shown: Waiting,
    out: Vec<u8>,
    is_done: bool,
    /// The last logged event that it has had.
    seen: u64,
    /// A turn has started that it may not know of.
    has_new_turn: bool,
}

impl Turned {
    /// The events after `position`, until this turn ends.
    pub async fn stream(self, call: &Call, position: Position) -> Result<Response> {
        let read = Read::new()
            .id(self.session.clone())
            .after(self.after.unwrap_or(0))
            .lasting(self.live.is_some());
        let events = match self.cx.service::<Session>().subscribe(read).await {
            // A new session whose turn could not begin has no log.
            Err(error) if error.is(code::NOT_FOUND) && self.live.is_some() => None,
            events => Some(events?),
        };
        let session = HeaderValue::from_str(&self.session)?;
        let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let ((changes, tally, shown, out), seen) = (Default::default(), self.after.unwrap_or(0));
        let (server, key) = (call.server.clone(), call.key.clone());
        let mut feed = Feed {
            server,
            key,
            turned: self,
            events,
            changes,
            partial: None,
            copied: String::new(),
            ended: 0,
            heartbeat,
            position,
            tally,
            shown,
            out,
            is_done: false,
            seen,
            has_new_turn: false,
        };
        feed.watch();
        feed.own("session", &json!({ "sessionId": feed.turned.session }));
        let chunks = futures::stream::try_unfold(feed, async |mut feed| {
            while feed.out.is_empty() && !feed.is_done {
                feed.advance().await?;
            }
            Ok::<_, Error>((!feed.out.is_empty()).then(|| (std::mem::take(&mut feed.out), feed)))
        });
        let mut response = response("text/event-stream", Body::from_stream(chunks));
        response.headers_mut().insert("x-session-id", session);
        // Otherwise nginx holds events back.
        response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
        Ok(response)
    }
}

impl Feed {
    fn watch(&mut self) {
        self.changes = self.turned.live.as_ref().map(|live| live.state.subscribe());
        self.changes.iter_mut().for_each(watch::Receiver::mark_changed);
        self.watch_partial();
    }

    fn watch_partial(&mut self) {
        self.partial = self.turned.live.as_ref().map(|live| live.partial.subscribe());
    }

    async fn advance(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_new_turn)
            && let Some(live) = find(&self.server, &self.turned.session).await?
        {
            self.turned.live = Some(live);
            self.watch();
        }
        let Some(events) = &mut self.events else { return self.finish().await };
        tokio::select! {
            // In this order, so that an approval never comes before the call that it is about.
            biased;
            _ = self.heartbeat.tick() => {
                self.is_done = self.key.is_revoked(&self.server).await;
                self.out.extend(b":\n\n");
            }
            batch = events.try_next() => match batch? {
                Some(batch) => Line::all(&batch).for_each(|line| self.take(&line)),
                None => self.events = None,
            },
            Some(Ok(())) = OptionFuture::from(self.changes.as_mut().map(watch::Receiver::changed)) => self.note_change().await,
            Some(Ok(())) = OptionFuture::from(self.partial.as_mut().map(watch::Receiver::changed)) => {}
        }
        self.catch_up();
        Ok(())
    }

    /// Gives the text that this client has missed, once it has had all that goes before that.
    fn catch_up(&mut self) {
        let Some(partial) = self.partial.as_ref().map(watch::Receiver::borrow) else { return };
        let is_current = (self.ended..=self.seen).contains(&partial.after)
            && self.seen >= self.position.seq
            && self.events.is_some();
        let missed = partial.text.get(self.position.bytes..).filter(|it| !it.is_empty());
        let Some(missed) = missed.filter(|_| is_current).map(String::from) else { return };
        self.copied.clone_from(&partial.text);
        drop(partial);
        self.delta(&missed);
    }

    /// A subscription may outlast the turn, so once that has ended, the rest is only read.
    async fn note_change(&mut self) {
        self.show_waiting();
        if self.changes.take_if(|changes| changes.borrow().has_ended).is_some() {
            let rest = Read::new().id(self.turned.session.clone()).after(self.seen);
            self.events = self.turned.cx.service::<Session>().read(rest).await.ok();
        }
    }

    fn show_waiting(&mut self) {
        let waiting = self.turned.live.as_ref().map(|live| live.waiting()).unwrap_or_default();
        if waiting != self.shown {
            self.own("waiting", &waiting);
            self.shown = waiting;
        }
    }

    async fn finish(&mut self) -> Result<()> {
        let mut tally = self.tally.clone();
        if let Some(live) = self.turned.live.clone() {
            live.ended().await;
            // It also knows of what the log could not be told.
            if tally.ending.is_none() || tally.mark <= live.after {
                tally = live.tally.lock().clone();
            }
        }
        self.show_waiting();
        let report = self.turned.report_of(tally).await;
        self.own("done", &report);
        self.is_done = true;
        Ok(())
    }

    fn take(&mut self, line: &Line) {
        if self.events.is_none() || line.is::<ToolOutput>() {
            // A running command's output has passed no check for secrets.
            return;
        } else if let Some(delta) = line.get::<AssistantDelta>().filter(|delta| !delta.reasoning) {
            return self.take_delta(delta);
        }
        if line.seq > self.position.seq && line.is::<AssistantMessage>() {
            let text = line
                .event()
                .and_then(|event| event.message)
                .map(|it| it.text())
                .unwrap_or_default();
            self.delta(text.get(self.position.bytes..).unwrap_or_default());
        }
        let ends_text = line.is::<AssistantMessage>()
            || line.is_another_try()
            || line.is::<StepEnd>()
            || line.is::<TurnStart>();
        if ends_text {
            (self.ended, self.copied) = (line.seq, String::new());
        }
        if line.seq > self.position.seq {
            self.position =
                Position { seq: line.seq, bytes: if ends_text { 0 } else { self.position.bytes } };
            self.write(&line.kind, &line.shown(self.turned.is_admin), true);
        } else if line.seq == 0 {
            self.write(&line.kind, &line.shown(self.turned.is_admin), false);
        }
        self.tally.add(line);
        if self.turned.after.is_some() && self.tally.ending.is_some() {
            self.events = None;
        } else if self.turned.after.is_none() && line.is::<TurnStart>() {
            self.has_new_turn = self.turned.live.is_none();
        }
        self.seen = self.seen.max(line.seq);
    }

    /// Text that this client has missed comes from the turn's own copy, or else with the whole message.
    fn take_delta(&mut self, delta: AssistantDelta) {
        if let Some(given) = self.copied.get(delta.offset..).filter(|it| !it.is_empty()) {
            if given.starts_with(&delta.text) {
                return;
            } else if let Some(rest) = delta.text.strip_prefix(given) {
                (self.partial, self.copied) = Default::default();
                return self.delta(rest);
            }
        }
        (self.partial, self.copied) = Default::default();
        if delta.offset < self.position.bytes {
            // The request was sent again.
            self.position.bytes = 0;
        }
        if delta.offset == self.position.bytes {
            return self.delta(&delta.text);
        }
        self.watch_partial();
        self.catch_up();
    }

    fn delta(&mut self, text: &str) {
        if !text.is_empty() {
            let event = json!({ "type": AssistantDelta::TYPE, "data": AssistantDelta::new(text, self.position.bytes) });
            self.position.bytes += text.len();
            self.write(AssistantDelta::TYPE, event.to_string().as_bytes(), true);
        }
    }

    /// An event of the server's own. It is in no log.
    fn own(&mut self, kind: &str, data: &impl Serialize) {
        let mut event = json!({ "type": kind });
        event
            .as_object_mut()
            .zip(json!(data).as_object_mut())
            .into_iter()
            .for_each(|(event, data)| event.append(data));
        self.write(kind, event.to_string().as_bytes(), false);
    }

    fn write(&mut self, kind: &str, json: &[u8], has_id: bool) {
        if has_id {
            let _ = writeln!(self.out, "id: {}", self.position);
        }
        let _ = write!(self.out, "event: {}\ndata: ", kind.replace(char::is_control, ""));
        // JSON has these only between its values, where they mean nothing.
        self.out.extend(json.iter().filter(|byte| !b"\r\n".contains(byte)).chain(b"\n\n"));
    }
}
