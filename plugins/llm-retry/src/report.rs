//! What the log and the person are told.

use harness_sdk::prelude::*;
use harness_seams::llm::Route;
use harness_seams::scope::ScopeExt;
use harness_seams::session::events::Notice;
use harness_seams::session::{EventData, Session};

/// `llm/retry`: a try failed, and another follows.
#[derive(Serialize, Deserialize)]
pub(crate) struct Retried {
    pub route: Route,
    /// How many tries have failed.
    pub tries: u32,
    pub wait_ms: u64,
    pub error: Error,
}

impl EventData for Retried {
    const TYPE: &'static str = "llm/retry";
}

/// `llm/failover`: requests now go to another model.
#[derive(Serialize, Deserialize)]
pub(crate) struct Switched {
    pub from: Route,
    pub to: Route,
    /// Absent on the return to the first model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

impl EventData for Switched {
    const TYPE: &'static str = "llm/failover";
}

/// Logs `event` and shows `notice`. Outside a session there is only the program's own log.
pub(crate) async fn tell(cx: &Context, event: &impl EventData, notice: Notice) -> Result<()> {
    if cx.scope().writer().is_err() {
        tracing::warn!("{}", notice.text);
        return Ok(());
    }
    let session = cx.service::<Session>();
    session.log(event).await?;
    session.notify(&notice).await
}

/// A route as a message names it.
pub(crate) fn name(route: &Route) -> String {
    format!("{}/{}", route.provider, route.model)
}
