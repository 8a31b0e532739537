//! Logs a request's header whenever it changes, so that the log alone can rebuild any request.

use harness_sdk::prelude::*;
use harness_seams::llm::{Header, Request, Route};
use harness_seams::message::{Message, Role};
use harness_seams::session::events::RequestHeader;
use harness_seams::session::{History, Session};

/// A run of requests, each of which extends the one before.
#[derive(Default)]
pub struct Epoch {
    number: u64,
    /// How many messages are older than it.
    start: usize,
    /// The last header that was logged, and its event's sequence number.
    logged: Option<(Header, u64)>,
}

impl Epoch {
    /// The one that the log ends in.
    pub async fn current(session: &Session) -> Result<Self> {
        let Some((seq, logged)) = session.latest_of::<RequestHeader>().await? else {
            return Ok(Self::default());
        };
        let header = Header::new(logged.route, logged.system, Blob::from_json(&logged.tools)?);
        let header = header.output_schema(logged.output_schema);
        Ok(Self { number: logged.epoch, start: logged.epoch_start, logged: Some((header, seq)) })
    }

    /// The next request. An unchanged header is sent as the old one, whose blobs adapters know.
    pub async fn request(&mut self, session: &Session, header: Header) -> Result<Request> {
        let History { messages, revision, .. } = session.history(()).await?;
        let changed = match &self.logged {
            Some((old, seq)) if *old == header && revision < *seq => {
                return Ok(Request::new(old.clone(), messages).epoch_start(self.start));
            }
            Some((old, seq)) => changes(old, &header, revision > *seq),
            None => Vec::new(),
        };
        if self.logged.is_none() || !changed.is_empty() {
            self.number += 1;
            let is_other_model =
                self.logged.as_ref().is_some_and(|(old, _)| !wrote_last(&old.route, &messages));
            // A model that took over within the last step has seen this very prefix.
            if changed != ["route"] || !is_other_model || !wrote_last(&header.route, &messages) {
                self.start = messages.len();
            }
        }
        let (system, tools) =
            (std::str::from_utf8(&header.system)?, header.tools.parse::<Value>()?);
        let event = RequestHeader::new(self.number, header.route.clone(), system, tools)
            .output_schema(header.output_schema.clone())
            .epoch_start(self.start)
            .changed(changed);
        self.logged = Some((header.clone(), session.log(&event).await?));
        Ok(Request::new(header, messages).epoch_start(self.start))
    }
}

/// What breaks the prefix. A new window or output limit does not.
fn changes(old: &Header, new: &Header, is_revised: bool) -> Vec<String> {
    let shape = |route: &Route| route.clone().context_window(None).max_output_tokens(None);
    let parts = [
        ("route", shape(&old.route) != shape(&new.route)),
        ("system", old.system != new.system),
        ("tools", old.tools != new.tools),
        ("output_schema", old.output_schema != new.output_schema),
        ("history", is_revised),
    ];
    parts.into_iter().filter(|(_, differs)| *differs).map(|(name, _)| name.into()).collect()
}

fn wrote_last(route: &Route, messages: &[Blob]) -> bool {
    let mut newest_first =
        messages.iter().rev().filter_map(|message| message.parse::<Message>().ok());
    let last = newest_first.find(|message| message.role == Role::Assistant);
    last.and_then(|message| message.origin)
        .is_some_and(|by| by.provider == route.provider && by.model == route.model)
}
