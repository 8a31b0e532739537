//! What takes the composer's place while the person is asked something.

mod approval;
mod question;

use harness_composer::{Input, View};
use harness_seams::approval::Submission;
use harness_styled::Line;

pub use approval::ApprovalForm;
pub use question::QuestionForm;

#[expect(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum Form {
    Approval(ApprovalForm),
    Question(QuestionForm),
}

/// How a dialog ended.
pub enum Closed {
    Decided(Submission),
    /// With the record of it.
    Answered(Vec<Line>),
    Dismissed,
}

pub struct Dialog {
    pub form: Form,
    /// Its body was too tall for the screen, and went to the scrollback.
    pub is_spilled: bool,
    /// It has had a key other than Enter.
    pub is_touched: bool,
    /// The body, and the width that it was made for.
    body: (usize, Vec<Line>),
}

impl Dialog {
    pub fn new(form: Form) -> Self {
        Self { form, is_spilled: false, is_touched: false, body: (0, Vec::new()) }
    }

    /// All that the person must read. None of it may be cut.
    pub fn body(&mut self, width: usize) -> &[Line] {
        if self.body.0 != width {
            let lines = match &self.form {
                Form::Approval(form) => form.body(width),
                Form::Question(form) => form.body(width),
            };
            self.body = (width, lines.iter().flat_map(|line| line.fold(width)).collect());
        }
        &self.body.1
    }

    pub fn controls(&mut self, width: usize, max_rows: usize) -> View {
        match &mut self.form {
            Form::Approval(form) => form.controls(width, max_rows, self.is_spilled),
            Form::Question(form) => form.controls(width, max_rows),
        }
    }

    pub fn handle(&mut self, input: &Input, width: usize) -> Option<Closed> {
        match &mut self.form {
            Form::Approval(form) => form.handle(input),
            Form::Question(form) => form.handle(input, width),
        }
    }
}

/// `view` with `lines` above it.
pub fn below(mut lines: Vec<Line>, view: View) -> View {
    let cursor = view.cursor.map(|(row, column)| (row + lines.len(), column));
    lines.extend(view.lines);
    View { lines, cursor }
}
