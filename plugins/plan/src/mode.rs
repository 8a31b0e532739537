//! Whether a session is in plan mode.

use std::collections::HashSet;

use harness_sdk::prelude::*;
use harness_seams::approval::LINEAGE;
use harness_seams::child::ancestors;
use harness_seams::scope::{SESSION, ScopeExt};
use harness_seams::session::{Append, EventData, NewEvent, Session};
use parking_lot::Mutex;

use crate::Config;

/// Bar: it is set for whatever a call in plan mode starts, which can never lose it.
pub const INHERITED: &str = "plan";

/// `plan/mode`: the person turned it on or off.
#[derive(Serialize, Deserialize)]
struct Mode {
    on: bool,
}

impl EventData for Mode {
    const TYPE: &'static str = "plan/mode";
}

pub struct Plan {
    pub config: Arc<Config>,
    /// With `start`: the sessions for which that has been logged, or overruled.
    begun: Mutex<HashSet<String>>,
}

impl Plan {
    pub fn new(config: Arc<Config>) -> Self {
        Self { config, begun: Mutex::default() }
    }

    pub async fn is_on(&self, cx: &Context) -> Result<bool> {
        let scope = cx.scope();
        if is_inherited(&scope) || self.is_to_begin(&scope) {
            return Ok(true);
        } else if !scope.labels.contains_key(SESSION) {
            return Ok(false);
        }
        // The person may turn it on while a child is at work.
        if let Some(top) = ancestors(&scope).first()
            && is_logged(&cx.narrow(&top.scope())?.service()).await?
        {
            return Ok(true);
        }
        is_logged(&cx.service()).await
    }

    pub async fn set(&self, cx: &Context, on: bool) -> Result<()> {
        let event = NewEvent::of(&Mode { on })?;
        cx.service::<Session>().append(Append::new([event]).sync(true)).await?;
        if self.config.start {
            self.begun.lock().insert(cx.scope().session()?.into());
        }
        Ok(())
    }

    /// Logs the mode that `start` asks for, so that it outlasts this run.
    pub async fn begin(&self, cx: &Context) -> Result<()> {
        if self.is_to_begin(&cx.scope()) { self.set(cx, true).await } else { Ok(()) }
    }

    /// A session that a tool starts has its mode from that call.
    fn is_to_begin(&self, scope: &Scope) -> bool {
        let is_started_by_tool = || {
            let mut lineage =
                scope.labels.get(LINEAGE).into_iter().flat_map(|it| it.split_whitespace());
            lineage.any(|above| scope.session().ok() != Some(above))
        };
        self.config.start
            && !is_started_by_tool()
            && !scope.session().is_ok_and(|session| self.begun.lock().contains(session))
    }
}

/// A rewind can lead back into the mode, as to before an approval, but never out of it.
async fn is_logged(session: &Session) -> Result<bool> {
    match session.latest(Mode::TYPE.into()).await? {
        None => Ok(false),
        Some(line) if says_on(&line) => Ok(true),
        Some(_) => Ok(session.standing_of::<Mode>().await?.is_some_and(|(_, mode)| mode.on)),
    }
}

pub fn is_inherited(scope: &Scope) -> bool {
    !scope.barred(INHERITED).is_empty()
}

/// An event that can't be read counts as on.
fn says_on(line: &Blob) -> bool {
    let event = line.parse::<harness_seams::session::Event>().ok();
    event.and_then(|event| event.get::<Mode>()).is_none_or(|mode| mode.on)
}
