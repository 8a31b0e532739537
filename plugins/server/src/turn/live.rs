//! What every client sees of a running turn, besides its log.

use harness_sdk::prelude::*;
use harness_seams::approval::Pending;
use harness_seams::turns::{self, Running, Turns};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::report::Tally;
use crate::call::Owner;

/// A turn that this server follows.
pub struct Live {
    pub id: String,
    pub session: String,
    pub owner: Owner,
    /// The owner's, in the session.
    pub cx: Context,
    /// Its events have higher sequence numbers.
    pub after: u64,
    /// What its answer must fit, or null.
    pub schema: Value,
    pub is_remote: bool,
    pub state: watch::Sender<State>,
    pub tally: Mutex<Tally>,
    pub partial: watch::Sender<Partial>,
}

/// What the model has written of its next message.
#[derive(Default)]
pub struct Partial {
    /// The [`Tally::mark`] that it follows.
    pub mark: u64,
    /// The sequence number of its step's start, or of a later message to the model.
    pub after: u64,
    pub text: String,
}

#[derive(Default)]
pub struct State {
    revision: u64,
    pub waiting: turns::Waiting,
    /// Its start is in the log.
    pub has_begun: bool,
    /// Its session is closed, and its tally is whole.
    pub has_ended: bool,
}

/// What a turn needs from the person.
#[derive(Clone, Default, PartialEq, Serialize, JsonSchema)]
pub struct Waiting {
    pub approvals: Vec<Approval>,
    pub questions: Vec<Asked>,
}

/// A call that waits for a decision.
#[derive(Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    id: String,
    session_id: String,
    /// The id that the call has in the session's events.
    call_id: String,
    tool: String,
    /// What that does, in a line or two.
    about: String,
    /// Exactly what would run.
    arguments: Value,
    /// Why it needs approval.
    reason: String,
    /// What `session` would allow. With none, that can't be chosen.
    rules: Vec<String>,
    /// What it would change, as a unified diff, if the tool can tell.
    diff: String,
}

/// A question of the agent's.
#[derive(Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Question")]
pub struct Asked {
    id: String,
    session_id: String,
    text: String,
    /// What to read first, in Markdown.
    detail: String,
    choices: Vec<String>,
    /// Several may be chosen.
    multiple: bool,
    /// The person may write an answer of their own.
    open: bool,
}

impl Live {
    pub fn new(cx: Context, running: &Running) -> Arc<Self> {
        let Running {
            id, session, after, output_schema: schema, remote, revision, waiting, ..
        } = running.clone();
        let (state, (tally, partial)) =
            (State { revision, waiting, ..State::default() }, Default::default());
        let (owner, state) = (Owner::of(running), watch::Sender::new(state));
        Arc::new(Self {
            id,
            session,
            owner,
            cx,
            after,
            schema,
            is_remote: remote,
            state,
            tally,
            partial,
        })
    }

    /// Views of it come by several ways, and so not in order.
    pub fn update(&self, running: &Running) {
        self.state.send_if_modified(|state| {
            let is_newer = running.revision > state.revision && !state.has_ended;
            if is_newer {
                (state.revision, state.waiting) = (running.revision, running.waiting.clone());
            }
            is_newer
        });
    }

    /// Until it has ended.
    pub async fn cancel(&self) -> Result<()> {
        self.cx.service::<Turns>().cancel(()).await?;
        self.ended().await;
        Ok(())
    }

    pub async fn until(&self, is_so: impl FnMut(&State) -> bool) {
        let _ = self.state.subscribe().wait_for(is_so).await;
    }

    pub async fn ended(&self) {
        self.until(|state| state.has_ended).await;
    }

    pub fn waiting(&self) -> Waiting {
        Waiting::of(&self.session, self.state.borrow().waiting.clone())
    }
}

impl Waiting {
    pub fn of(session: &str, waiting: turns::Waiting) -> Self {
        let approvals = waiting.approvals.into_iter().map(
            |Pending { id, call, reason, rules, diff, about, .. }| Approval {
                id,
                session_id: session.into(),
                call_id: call.id,
                tool: call.name,
                about,
                arguments: call.arguments,
                reason,
                rules,
                diff,
            },
        );
        let questions =
            waiting.questions.into_iter().map(|turns::Asked { id, question, .. }| Asked {
                id,
                session_id: session.into(),
                text: question.text,
                detail: question.detail,
                multiple: question.multiple,
                open: question.open || question.choices.is_empty(),
                choices: question.choices.into_iter().map(|choice| choice.label).collect(),
            });
        Self { approvals: approvals.collect(), questions: questions.collect() }
    }
}
