//! Asking the person something, wherever they are.

use harness_sdk::List;
use harness_sdk::prelude::*;

/// Those who can put a question to the person. A front end adds itself, for its own session only,
/// while someone is there. It answers `None` if the question was dismissed, and withdraws the
/// question if the call is cancelled or dropped.
pub struct Answerers;

impl List for Answerers {
    const NAME: &'static str = "questions/answerers";
    type Item = Handler<Question, Option<Answer>>;
}

record! {
    /// One question. Without choices it asks for text.
    #[derive(Clone, PartialEq)]
    pub struct Question {
        /// The question itself, as plain text.
        text: String,
    } optional {
        /// What the person must read first, in Markdown.
        detail: String,
        /// The same as a unified diff.
        diff: String,
        /// What can be chosen. A long list can be searched.
        choices: Vec<Choice>,
        /// The index of the choice to start on.
        initial: usize,
        /// Any number may be chosen.
        multiple: bool,
        /// The person may write an answer of their own instead.
        open: bool,
        /// What they write is not shown or remembered.
        secret: bool,
    }

    /// One thing to choose.
    #[derive(Clone, PartialEq)]
    pub struct Choice {
        /// One line of plain text.
        label: String,
    } optional {
        /// One more, shown beside it.
        detail: String,
    }

    /// What the person answered.
    #[derive(Clone, Default, PartialEq)]
    pub struct Answer {} optional {
        /// Indexes into the choices, in rising order. Empty if they wrote instead.
        chosen: Vec<usize>,
        /// What they wrote.
        text: String,
    }
}

/// Whether anyone could answer in this scope.
pub async fn is_attended(cx: &Context) -> Result<bool> {
    Ok(!cx.list::<Answerers>().await?.is_empty())
}

impl Question {
    /// Waits for the answer, however long that takes; `None` if the question was dismissed. Fails
    /// with `unavailable` if nobody is there.
    pub async fn ask(&self, cx: &Context) -> Result<Option<Answer>> {
        match cx.list::<Answerers>().await?.pop() {
            Some(answerer) => answerer.item.call(cx, self).await,
            None => Err(Error::new(code::UNAVAILABLE, "nobody is there to ask")),
        }
    }

    /// The same for a question with one choice to make, whose index it gives.
    pub async fn pick(&self, cx: &Context) -> Result<Option<usize>> {
        let chosen = self.ask(cx).await?.and_then(|answer| answer.chosen.first().copied());
        Ok(chosen.filter(|index| *index < self.choices.len()))
    }
}
