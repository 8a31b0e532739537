//! Logs a request's header whenever it changes, so that the log alone can rebuild any request.

use harness_sdk::prelude::*;
use harness_seams::llm::Header;
use harness_seams::session::Session;
use harness_seams::session::events::RequestHeader;

pub struct Epoch {
    number: u64,
    header: Option<Header>,
}

impl Epoch {
    /// The one that the log ends in.
    pub async fn current(session: &Session) -> Result<Self> {
        let Some((_, logged)) = session.latest_of::<RequestHeader>().await? else {
            return Ok(Self { number: 0, header: None });
        };
        let header = Header::new(logged.route, logged.system, Blob::from_json(&logged.tools)?);
        Ok(Self { number: logged.epoch, header: Some(header) })
    }

    /// The header to send. If `next` is no change, that is the old one, whose blobs adapters know.
    pub async fn enter(&mut self, session: &Session, next: Header) -> Result<Header> {
        let changed = match &self.header {
            Some(old) if *old == next => return Ok(old.clone()),
            Some(old) => changes(old, &next),
            None => Vec::new(),
        };
        let system = std::str::from_utf8(&next.system)?;
        let logged = RequestHeader::new(
            self.number + 1,
            next.route.clone(),
            system,
            next.tools.parse::<Value>()?,
        );
        session.log(&logged.changed(changed)).await?;
        *self = Self { number: self.number + 1, header: Some(next.clone()) };
        Ok(next)
    }
}

fn changes(old: &Header, new: &Header) -> Vec<String> {
    let parts = [
        ("route", old.route != new.route),
        ("system", old.system != new.system),
        ("tools", old.tools != new.tools),
    ];
    parts.into_iter().filter(|(_, differs)| *differs).map(|(name, _)| name.into()).collect()
}
