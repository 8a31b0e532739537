//! A workspace, and the machine that it is on. One path on two machines is two workspaces.

use std::fmt;

use harness_sdk::prelude::*;
use harness_seams::scope::WORLD;
use harness_seams::session::{Event, EventData, NewEvent};

#[derive(Default, PartialEq, Deserialize)]
pub struct Venue {
    pub workspace: String,
    /// `None` on this machine.
    world: Option<String>,
}

impl Venue {
    /// This folder, in the scope's world.
    pub fn new(scope: &Scope, workspace: &str) -> Self {
        Self { workspace: workspace.into(), world: scope.labels.get(WORLD).cloned() }
    }

    /// What a `session/start` or `session/workspace` names.
    pub fn of(event: &Event) -> Option<Self> {
        Self::deserialize(&event.data).ok()
    }

    /// One of those events, with the world added.
    pub fn event(&self, data: &impl EventData) -> Result<NewEvent> {
        let mut event = NewEvent::of(data)?;
        if let Some(world) = &self.world {
            event.data["world"] = json!(world);
        }
        Ok(event)
    }
}

/// `WORLD:PATH`, or only the path on this machine. Logs are filed under this.
impl fmt::Display for Venue {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.world {
            Some(world) if world.ends_with(&format!(":{}", self.workspace)) => out.write_str(world),
            Some(world) => write!(out, "{world}:{}", self.workspace),
            None => out.write_str(&self.workspace),
        }
    }
}
