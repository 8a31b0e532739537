//! What every client sees of a running turn, besides its log.

use std::collections::BTreeMap;

use futures::channel::oneshot;
use harness_sdk::Canceller;
use harness_sdk::prelude::*;
use harness_seams::approval::Pending;
use harness_seams::questions::{Answer, Question};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::report::Tally;
use crate::call::Owner;
use crate::fault::invalid;
use crate::tenant::Settings;

pub struct Live {
    pub session: String,
    pub owner: Owner,
    /// The tenant's, when the turn began.
    pub settings: Settings,
    /// Its events have higher sequence numbers.
    pub after: u64,
    /// What its answer must fit, or null.
    pub schema: Value,
    pub credentials: Mutex<BTreeMap<String, Secret>>,
    pub canceller: Canceller,
    pub state: watch::Sender<State>,
    pub tally: Mutex<Tally>,
    /// What the model has written of its next message, and the [`Tally::mark`] that this follows.
    pub partial: Mutex<(u64, String)>,
}

#[derive(Default)]
pub struct State {
    pub approvals: Vec<Pending>,
    /// The ids of those that a client has decided. The approvals' owner tells of that only later.
    pub decided: Vec<String>,
    pub questions: Vec<(String, Question, oneshot::Sender<Option<Answer>>)>,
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

impl State {
    pub fn is_waiting(&self) -> bool {
        !self.approvals.is_empty() || !self.questions.is_empty()
    }
}

impl Live {
    pub fn cancel(&self) {
        self.canceller.cancel();
    }

    pub async fn until(&self, is_so: impl FnMut(&State) -> bool) {
        let _ = self.state.subscribe().wait_for(is_so).await;
    }

    pub async fn ended(&self) {
        self.until(|state| state.has_ended).await;
    }

    pub fn waiting(&self) -> Waiting {
        let state = self.state.borrow();
        let approvals = state.approvals.iter().cloned().map(
            |Pending { id, call, reason, rules, diff, about, .. }| Approval {
                id,
                session_id: self.session.clone(),
                call_id: call.id,
                tool: call.name,
                about,
                arguments: call.arguments,
                reason,
                rules,
                diff,
            },
        );
        let questions = state.questions.iter().map(|(id, question, _)| Asked {
            id: id.clone(),
            session_id: self.session.clone(),
            text: question.text.clone(),
            detail: question.detail.clone(),
            choices: question.choices.iter().map(|choice| choice.label.clone()).collect(),
            multiple: question.multiple,
            open: question.open || question.choices.is_empty(),
        });
        Waiting { approvals: approvals.collect(), questions: questions.collect() }
    }

    /// Whether this approval or question is, or was, one of its own.
    pub fn knows(&self, id: &str) -> bool {
        let state = self.state.borrow();
        let mut ids = state
            .approvals
            .iter()
            .map(|it| &it.id)
            .chain(&state.decided)
            .chain(state.questions.iter().map(|it| &it.0));
        ids.any(|own| own == id)
    }

    pub fn show_approvals(&self, mut approvals: Vec<Pending>) {
        self.state.send_modify(|state| {
            approvals.retain(|it| !state.decided.contains(&it.id));
            state.approvals = approvals;
        });
    }

    pub fn note_decided(&self, id: &str) {
        self.state.send_modify(|state| {
            state.approvals.retain(|it| it.id != id);
            state.decided.push(id.into());
        });
    }

    /// The question is withdrawn if this is dropped.
    pub async fn ask(&self, question: Question) -> Option<Answer> {
        struct Withdrawing<'a>(&'a Live, String);
        impl Drop for Withdrawing<'_> {
            fn drop(&mut self) {
                self.0.state.send_modify(|state| state.questions.retain(|(id, ..)| *id != self.1));
            }
        }
        let (sender, answer) = oneshot::channel();
        let asking = Withdrawing(self, uuid::Uuid::new_v4().simple().to_string());
        self.state.send_modify(|state| state.questions.push((asking.1.clone(), question, sender)));
        answer.await.ok().flatten()
    }

    /// An empty answer dismisses it.
    pub fn answer(&self, id: &str, mut answer: Answer) -> Result<()> {
        answer.chosen.sort_unstable();
        answer.chosen.dedup();
        let mut outcome =
            Err(Error::new(code::CONFLICT, "this answer changes nothing: the question has ended"));
        self.state.send_modify(|state| {
            let Some(at) = state.questions.iter().position(|(own, ..)| own == id) else { return };
            let Question { choices, multiple, open, .. } = &state.questions[at].1;
            outcome = match answer.chosen.last() {
                Some(last) if *last >= choices.len() => Err(invalid(format!(
                    "the question has {} choices, which count from 0",
                    choices.len()
                ))),
                _ if answer.chosen.len() > 1 && !multiple => Err(invalid("only one may be chosen")),
                _ if !answer.text.is_empty() && !open && !choices.is_empty() => {
                    Err(invalid("one of the choices must be taken"))
                }
                _ => Ok(()),
            };
            if outcome.is_ok() {
                let (id, _, sender) = state.questions.remove(at);
                let _ = sender.send(Some(answer).filter(|it| *it != Answer::default()));
                state.decided.push(id);
            }
        });
        outcome
    }
}
