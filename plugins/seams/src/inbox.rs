//! Reaching a session's agent from outside its turn. Each method acts on the scope's session.
//!
//! A letter waits here until the session's writer takes it, and is logged as a message then.

use harness_sdk::prelude::*;

use crate::message::Message;

service! {
    /// Holds what waits for an agent.
    pub struct Inbox = "inbox" version 1;
    pub trait InboxProvider {
        /// Adds a letter. It needs no writer's token.
        fn send(Letter) -> ();
        /// Removes the letters of these kinds, and answers with them, oldest first.
        fn take(Vec<Kind>) -> Vec<Letter>;
        /// All the letters that wait: one item at once, and one after any change.
        fn watch(()) -> Stream<Vec<Letter>>;
        /// Cancels the running turn, and says whether there was one. Letters stay.
        fn cancel(()) -> bool;
    }
}

/// When a letter is delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// From the person, before the next step. A turn does not complete while one waits.
    Steering,
    /// From the person, as a turn of its own. The front end takes it when the turn has ended.
    FollowUp,
    /// From a plugin, delivered as steering is. An idle front end may begin a turn for it.
    News,
    /// From a plugin, before the next step, whenever that comes. It causes none.
    #[serde(other)]
    Note,
}

record! {
    /// Something for the agent to read.
    #[derive(Clone, PartialEq)]
    pub struct Letter {
        /// When it is delivered.
        kind: Kind,
        /// In the user's role. A plugin's has a `source`.
        message: Message,
    }
}

impl Letter {
    /// Its message, for the provider to add to a step. The stamp survives a listener that masks the
    /// text. The loop makes it the data of the message's event, and leaves steering the person's own.
    pub fn stamped(self) -> Message {
        self.message.opaque(json!({ "letter": self.kind }))
    }
}

impl Kind {
    /// The kind that a message's `opaque`, or its event's data, was [stamped](Letter::stamped) with.
    pub fn of(stamp: &Value) -> Option<Self> {
        Self::deserialize(stamp.get("letter")?).ok()
    }
}
