//! A run's state, which is all in its log.

use std::collections::{HashMap, HashSet};

use harness_sdk::prelude::*;
use harness_seams::session::events::{Notice, SessionStart};
use harness_seams::session::{Append, EventData, NewEvent, Read, Session};
use harness_seams::workflow::{StepStatus, WorkflowStart, WorkflowStepEnd, WorkflowStepStart};
use parking_lot::Mutex;

use crate::template::identifier;

#[derive(Default)]
pub struct Journal {
    /// The latest.
    pub start: Option<WorkflowStart>,
    pub workspace: String,
    /// What an earlier process began, whether or not it ended.
    pub begun: HashSet<String>,
    ends: Mutex<HashMap<String, Arc<WorkflowStepEnd>>>,
}

/// Whether it never runs again.
pub fn is_finished(end: &WorkflowStepEnd) -> bool {
    matches!(end.status, StepStatus::Ok | StepStatus::Skipped) || end.tolerated
}

impl Journal {
    pub async fn read(session: &Session) -> Result<Self> {
        let types = [
            SessionStart::TYPE,
            WorkflowStart::TYPE,
            WorkflowStepStart::TYPE,
            WorkflowStepEnd::TYPE,
        ];
        let mut journal = Self::default();
        for event in session.events(Read::new().types(types.map(String::from))).await? {
            if let Some(end) = event.get::<WorkflowStepEnd>() {
                journal.ends.get_mut().insert(identifier(&end.step), Arc::new(end));
            } else if let Some(start) = event.get::<WorkflowStepStart>() {
                journal.begun.insert(start.step);
            } else if let Some(start) = event.get::<SessionStart>() {
                journal.workspace = start.workspace;
            } else if let Some(start) = event.get() {
                journal.restart(start);
            }
        }
        Ok(journal)
    }

    /// What was skipped or approved for one file and its inputs is decided anew for others.
    pub fn restart(&mut self, start: WorkflowStart) {
        if self
            .start
            .as_ref()
            .is_some_and(|old| (&old.source, &old.inputs) != (&start.source, &start.inputs))
        {
            self.ends.get_mut().retain(|_, end| !end.decided);
        }
        self.start = Some(start);
    }

    pub fn finished(&self, step: &str) -> Option<Arc<WorkflowStepEnd>> {
        self.ends.lock().get(&identifier(step)).filter(|end| is_finished(end)).cloned()
    }

    pub async fn begin(&self, session: &Session, step: &str) -> Result<()> {
        session.log(&WorkflowStepStart::new(step)).await?;
        let again = if self.begun.contains(step) { " again" } else { "" };
        session.notify(&Notice::new(format!("{step}: running{again}"))).await
    }

    /// It is on disk before any step that needs it begins.
    pub async fn end(
        &self,
        session: &Session,
        end: WorkflowStepEnd,
    ) -> Result<Arc<WorkflowStepEnd>> {
        session.append(Append::new([NewEvent::of(&end)?]).sync(true)).await?;
        let end = Arc::new(end);
        self.ends.lock().insert(identifier(&end.step), end.clone());
        let how = match end.status {
            StepStatus::Ok => "done",
            StepStatus::Skipped => "skipped",
            StepStatus::Held => "not approved",
            StepStatus::Interrupted => "interrupted",
            _ if end.tolerated => "failed, which is allowed",
            _ => "failed",
        };
        session.notify(&Notice::new(format!("{}: {how}", end.step))).await?;
        Ok(end)
    }
}
