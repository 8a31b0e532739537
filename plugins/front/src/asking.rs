//! Brings plugins' questions to a front end's own loop.

use futures::channel::{mpsc, oneshot};
use harness_sdk::Registration;
use harness_sdk::prelude::*;
use harness_seams::questions::{Answer, Answerers, Question};
use harness_seams::scope::{SESSION, ScopeExt};

/// A question that waits. Dropping it dismisses it.
pub struct Asked {
    /// What is asked.
    pub question: Question,
    /// It is cancelled once the asker has gone.
    pub answer: oneshot::Sender<Answer>,
}

/// Someone is there to ask, until this is dropped.
pub struct Presence(Option<Registration>);

impl Presence {
    /// For the session of `cx`.
    pub fn new(cx: &Context, desk: mpsc::UnboundedSender<Asked>) -> Result<Self> {
        let answerer = cx.handler(move |cx, question| {
            let (answer, answered) = oneshot::channel();
            let _ = desk.unbounded_send(Asked { question, answer });
            async move { Ok(cx.unless_cancelled(answered).await?.ok()) }
        });
        let own = Scope::default().label(SESSION, cx.scope().session()?);
        Ok(Self(Some(cx.contribute_for::<Answerers>(own, &answerer)?)))
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        if let Some(registration) = self.0.take() {
            registration.undo();
        }
    }
}
