//! Puts a session's questions to the program.

use std::collections::HashMap;

use futures::future::BoxFuture;
use harness_sdk::prelude::*;
use harness_seams::approval::{Approval, Choice, Pending, Submission};
use tokio::task::{AbortHandle, JoinSet};

pub type Approver = Arc<dyn Fn(Pending) -> BoxFuture<'static, Ruling> + Send + Sync>;

/// What an approval handler answers. `true` allows the call once, `false` denies it, and any
/// [`Choice`] converts too.
#[derive(Clone, Debug)]
pub struct Ruling {
    choice: Choice,
    reason: String,
}

impl Ruling {
    /// Denies the call, and tells the model why.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self { choice: Choice::Deny, reason: reason.into() }
    }
}

impl From<Choice> for Ruling {
    fn from(choice: Choice) -> Self {
        Self { choice, reason: String::new() }
    }
}

impl From<bool> for Ruling {
    fn from(is_allowed: bool) -> Self {
        if is_allowed { Choice::Once } else { Choice::Deny }.into()
    }
}

/// Attends to the session of `cx` until the result is dropped.
pub async fn attend(cx: &Context, approver: Option<Approver>) -> JoinSet<()> {
    let (approval, mut desk) = (cx.service::<Approval>(), JoinSet::new());
    if let Some(approver) = approver
        && let Ok(lists) = approval.attend(()).await
    {
        desk.spawn(serve(approval, lists, approver));
    }
    desk
}

/// Each question has its own task, which is dropped if the question is withdrawn.
async fn serve(approval: Approval, mut lists: Stream<Vec<Pending>>, approver: Approver) {
    let (mut tasks, mut open) = (JoinSet::new(), HashMap::<String, AbortHandle>::new());
    while let Some(Ok(list)) = lists.next().await {
        let withdrawn = open.extract_if(|id, _| !list.iter().any(|pending| pending.id == *id));
        withdrawn.for_each(|(_, task)| task.abort());
        for pending in list {
            open.entry(pending.id.clone()).or_insert_with(|| {
                tasks.spawn(answer(approval.clone(), pending, approver.clone()))
            });
        }
        while tasks.try_join_next().is_some() {}
    }
}

async fn answer(approval: Approval, pending: Pending, approver: Approver) {
    let id = pending.id.clone();
    let asking = std::panic::AssertUnwindSafe(async move { approver(pending).await });
    let Ruling { choice, reason } = futures::FutureExt::catch_unwind(asking)
        .await
        .unwrap_or_else(|_| Ruling::deny("the program's approval handler failed"));
    let mut decided = approval.decide(Submission::new(&id, choice).reason(reason)).await;
    // No rule can stand for this call, so it is allowed only once.
    if choice != Choice::Deny && decided.as_ref().is_err_and(|error| error.is(code::INVALID)) {
        decided = approval.decide(Submission::new(&id, Choice::Once)).await;
    }
    if let Err(error) = decided {
        tracing::debug!("the decision on approval {id} was not taken: {error}");
    }
}
