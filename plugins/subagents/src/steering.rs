//! What a parent says to a child that is at work. It is either read, or known not to have been.

use futures::lock::Mutex;
use harness_sdk::prelude::*;
use harness_seams::inbox::{Inbox, Kind, Letter};
use harness_seams::message::Message;
use harness_seams::scope::{SESSION, ScopeExt};

#[derive(Default)]
pub struct Steering(Mutex<State>);

#[derive(Default)]
struct State {
    /// The child's, while it takes turns.
    session: Option<String>,
    /// What was said before that.
    early: Vec<Message>,
    is_over: bool,
}

impl Steering {
    /// Whether it came in time.
    pub async fn send(&self, parent: &Context, text: &str) -> Result<bool> {
        let mut state = self.0.lock().await;
        match &state.session {
            _ if state.is_over => return Ok(false),
            None => state.early.push(Message::user(text)),
            Some(session) => {
                let inbox =
                    parent.narrow(&Scope::default().label(SESSION, session))?.service::<Inbox>();
                inbox.send(Letter::new(Kind::Steering, Message::user(text))).await?;
            }
        }
        Ok(true)
    }

    /// Gives what was said while the child waited to begin.
    pub async fn open(&self, child: &Context) -> Result<Vec<Message>> {
        let mut state = self.0.lock().await;
        state.session = Some(child.scope().session()?.into());
        Ok(std::mem::take(&mut state.early))
    }

    /// Gives what came too late for a turn. Unless another turn follows for that, no more is taken.
    pub async fn rest(&self, child: &Context, may_go_on: bool) -> Vec<Message> {
        let mut state = self.0.lock().await;
        let late = child.service::<Inbox>().take(vec![Kind::Steering]).await.unwrap_or_default();
        state.is_over = late.is_empty() || !may_go_on;
        late.into_iter().map(|letter| letter.message).collect()
    }
}
