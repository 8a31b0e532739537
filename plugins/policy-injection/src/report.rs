//! Tells the person and the log what was found.

use harness_sdk::prelude::*;
use harness_seams::session::events::Notice;
use harness_seams::session::{EventData, Session};

use crate::Action;
use crate::rules::Hit;

/// `injection/flagged`. It holds none of the text, which may have been blocked.
#[derive(Serialize, Deserialize)]
pub struct Flagged {
    /// `prompt`, `attachment` or a tool's name.
    pub source: String,
    /// The call's id, for a result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub action: Action,
    pub findings: Vec<Hit>,
}

impl EventData for Flagged {
    const TYPE: &'static str = "injection/flagged";
}

impl Flagged {
    /// Such as `line 3: override, line 9: role-marker`.
    pub fn places(&self) -> String {
        let places =
            self.findings.iter().take(3).map(|hit| format!("line {}: {}", hit.line, hit.rule));
        Vec::from_iter(places).join(", ")
    }

    /// `what` names the text for the person.
    pub async fn report(&self, cx: &Context, what: &str) -> Result<()> {
        let session = cx.service::<Session>();
        match session.log(self).await {
            Err(error) if error.is(code::UNAVAILABLE) => return Ok(()),
            logged => logged?,
        };
        let (places, done) = (self.places(), self.action.done());
        session
            .notify(&Notice::new(format!("possible prompt injection in {what} ({places}); {done}")))
            .await
    }
}
