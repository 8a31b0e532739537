//! A plugin's question: a choice, or some text.

use harness_composer::{Composer, Edit, Input, Item, Key, Picked, Picker, View};
use harness_front::asking::Asked;
use harness_seams::questions::{Answer, Question};
use harness_styled::{Line, Style, diff, markdown, plain};

use super::{Closed, below};
use crate::transcript::beneath;

/// A longer question is part of the body, which is never cut.
const MAX_TITLE_ROWS: usize = 2;

#[expect(clippy::large_enum_variant, reason = "there is one at a time")]
enum Control {
    Picker(Picker),
    Field(Composer),
}

pub struct QuestionForm {
    question: Question,
    /// Absent once it is answered.
    answer: Option<futures::channel::oneshot::Sender<Answer>>,
    control: Control,
    /// The agent asks, and not a command of the person's own.
    pub by_turn: bool,
}

impl QuestionForm {
    pub fn new(Asked { question, answer }: Asked, by_turn: bool) -> Self {
        let items = question
            .choices
            .iter()
            .map(|it| Item { label: it.label.clone(), detail: it.detail.clone() });
        let control = match (question.choices.is_empty(), question.secret) {
            (true, true) => Control::Field(Composer::secret()),
            (true, false) => Control::Field(Composer::field()),
            (false, _) => Control::Picker(Picker::new(
                items.collect(),
                question.initial,
                question.multiple,
                question.open,
            )),
        };
        Self { question, answer: Some(answer), control, by_turn }
    }

    pub fn is_withdrawn(&self) -> bool {
        self.answer.as_ref().is_none_or(|answer| answer.is_canceled())
    }

    pub fn body(&self, width: usize) -> Vec<Line> {
        let Question { detail, diff: patch, .. } = &self.question;
        let long = Some(self.text(width)).filter(|rows| rows.len() > MAX_TITLE_ROWS);
        let parts = [markdown(detail, width), diff(patch, width), long.unwrap_or_default()];
        let parts = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty()));
        parts.join(&Line::default())
    }

    pub fn controls(&mut self, width: usize, max_rows: usize) -> View {
        let title = self.title(width);
        let rows = max_rows.saturating_sub(title.len()).max(1);
        below(
            title,
            match &mut self.control {
                Control::Picker(picker) => picker.view(width, rows),
                Control::Field(field) => field.view(width, rows, "enter answers · esc cancels"),
            },
        )
    }

    pub fn handle(&mut self, input: &Input, width: usize) -> Option<Closed> {
        let picked = match &mut self.control {
            Control::Picker(picker) => picker.handle(input),
            Control::Field(_) if matches!(input, Input::Key(Key::Escape | Key::Ctrl('c'))) => {
                Picked::Dismissed
            }
            Control::Field(field) => match field.handle(input) {
                Edit::Submit => Picked::Wrote(field.text().trim().into()),
                _ => Picked::Pending,
            },
        };
        let (said, answer) = match picked {
            Picked::Pending => return None,
            Picked::Dismissed => return Some(Closed::Dismissed),
            Picked::Wrote(text) if self.question.secret => {
                ("(hidden)".into(), Answer::new().text(text))
            }
            Picked::Wrote(text) => (text.clone(), Answer::new().text(text)),
            Picked::Chosen(chosen) => {
                let labels = chosen.iter().filter_map(|index| self.question.choices.get(*index));
                (
                    Vec::from_iter(labels.map(|it| &*it.label)).join("\n"),
                    Answer::new().chosen(chosen),
                )
            }
        };
        let _ = self.answer.take()?.send(answer);
        Some(Closed::Answered([self.title(width), beneath(&said, Style::CYAN, width)].concat()))
    }

    fn title(&self, width: usize) -> Vec<Line> {
        Some(self.text(width)).filter(|rows| rows.len() <= MAX_TITLE_ROWS).unwrap_or_default()
    }

    fn text(&self, width: usize) -> Vec<Line> {
        let lines = plain(&self.question.text, Style::BOLD);
        lines.iter().flat_map(|line| line.wrap(width, &Line::default())).collect()
    }
}
