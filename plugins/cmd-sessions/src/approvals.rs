//! Approval events as notes. That an approved call ran shows in its result.

use std::collections::HashMap;

use harness_seams::session::Event;
use harness_seams::session::events::{
    ApprovalAbandoned, ApprovalDecided, ApprovalRemembered, ApprovalRequested,
};

/// Several may wait at once, so each is numbered.
#[derive(Default)]
pub struct Approvals {
    numbers: HashMap<String, usize>,
    count: usize,
}

impl Approvals {
    pub fn note(&mut self, event: &Event) -> Option<String> {
        let (id, what) = if let Some(asked) = event.get::<ApprovalRequested>() {
            self.count += 1;
            self.numbers.insert(asked.id.clone(), self.count);
            let tool = if asked.name.is_empty() { "a call" } else { &asked.name };
            (asked.id, format!("requested for {tool}: {}", asked.reason))
        } else if let Some(decided) = event.get::<ApprovalDecided>() {
            let how = if decided.approved { "approved" } else { "denied" };
            let who = match (decided.by.as_str(), decided.user.as_str()) {
                ("person", "") => " by the user".into(),
                ("person", user) => format!(" by {user}"),
                ("rule", _) => " by a rule that was just added".into(),
                ("nobody", _) => ", with nobody to ask".into(),
                _ => String::new(),
            };
            (decided.id, format!("{how}{who}"))
        } else if let Some(abandoned) = event.get::<ApprovalAbandoned>() {
            (abandoned.id, format!("abandoned: {}", abandoned.reason))
        } else {
            let ApprovalRemembered { id, rules, always, place, .. } = event.get()?;
            let lasting =
                if always { format!("always, in {place}") } else { "for the session".into() };
            (id, format!("allows {} {lasting}", rules.join(", ")))
        };
        Some(match self.numbers.get(&id) {
            Some(number) => format!("approval {number} {what}"),
            None => format!("an approval {what}"),
        })
    }
}
