//! What passes between the app, the driver and the device.

use futures::channel::mpsc::UnboundedSender;
use harness_composer::{Candidate, Completing, Input};
use harness_front::asking::Asked;
use harness_front::reload::Remark;
use harness_sdk::Error;
use harness_seams::approval::{Pending, Submission};
use harness_seams::session::Event;
use harness_seams::slash::Reply;

use crate::status::Status;

pub type Post = UnboundedSender<News>;

/// For the driver.
pub enum Wish {
    /// A prompt or a command, for as soon as can be.
    Say(String),
    /// The same for when the turn has ended.
    Queue(String),
    /// Give back what waits.
    Recall,
    Cancel,
    Decide(Submission),
    Complete(Completing, String),
    Quit,
}

/// For the app.
pub enum News {
    Typed(Vec<Input>),
    Resized,
    /// The process was stopped, and another may have used the terminal.
    Continued,
    HungUp,
    /// A line that somebody wrote to standard error.
    Stray(String),
    /// Where a session stands: its newest events, and how many turns came before them.
    Recap {
        session: String,
        events: Vec<Event>,
        earlier: usize,
        cause: Cause,
    },
    Events(Vec<Event>),
    Began(Work),
    /// With the error that kept the work from beginning, or that it failed with.
    Ended(Option<Error>),
    /// A command was typed, and is about to run.
    Echo(String),
    Replied {
        name: String,
        reply: Box<Reply>,
    },
    Failed(Error),
    Remarks(Vec<Remark>),
    Status(Box<Status>),
    Approvals(Vec<Pending>),
    Asked {
        asked: Asked,
        by_turn: bool,
    },
    Waiting(Vec<Waiting>),
    Candidates {
        kind: Completing,
        candidates: Vec<Candidate>,
        is_partial: bool,
    },
    /// Texts for the composer.
    Drafts(Vec<String>),
    /// The driver has ended. It names the session if that can be resumed.
    Gone(Option<String>),
}

/// Why a session is shown anew.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    Opened,
    Switched,
    Revised,
}

/// What the driver does, one at a time.
pub enum Work {
    /// With what the person typed for it, if anything.
    Turn(Option<String>),
    Command,
}

/// Something typed that the agent has not seen yet.
pub struct Waiting {
    pub text: String,
    pub is_steering: bool,
}
