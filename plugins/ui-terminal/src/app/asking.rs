//! Opens and closes dialogs.

use std::time::{Duration, Instant};

use harness_composer::{Input, Key};
use harness_seams::approval::{Choice, Pending, Submission};

use super::App;
use crate::dialog::{ApprovalForm, Closed, Dialog, Form};
use crate::mail::Wish;
use crate::transcript::Block;

/// No dialog opens so soon after a key of an unfinished draft, or the next key would answer it.
const TYPING: Duration = Duration::from_secs(1);

impl App {
    /// Closes one that needs no answer any more, and opens the next.
    pub(super) fn keep_dialog(&mut self) {
        self.questions.retain(|form| !form.is_withdrawn());
        match self.dialog.as_ref().map(|dialog| &dialog.form) {
            Some(Form::Approval(form))
                if !self.approvals.iter().any(|it| it.id == form.pending.id) =>
            {
                self.dialog = None;
            }
            Some(Form::Question(form)) if form.is_withdrawn() => self.dialog = None,
            _ => {}
        }
        if self.dialog.is_some() || self.next_dialog().is_none_or(|at| at > Instant::now()) {
            return;
        }
        let approval = self.undecided().map(|it| ApprovalForm::new(it.clone(), &self.session));
        let form = self.questions.pop_front().map(Form::Question).or(approval.map(Form::Approval));
        if !matches!(&form, Some(Form::Question(form)) if !form.by_turn) {
            self.ring("harness needs your answer");
        }
        self.dialog = form.map(Dialog::new);
    }

    /// When the next one may open, if one waits.
    pub(super) fn next_dialog(&self) -> Option<Instant> {
        let waits = !self.questions.is_empty() || self.undecided().is_some();
        waits.then(|| if self.composer.is_empty() { self.last_key } else { self.last_key + TYPING })
    }

    fn undecided(&self) -> Option<&Pending> {
        self.approvals.iter().find(|pending| !self.decided.contains(&pending.id))
    }

    pub(super) fn answer(&mut self, input: &Input) {
        let Some(dialog) = &mut self.dialog else { return };
        dialog.is_touched |= *input != Input::Key(Key::Enter);
        // It may be meant to send the draft.
        if !dialog.is_touched && !self.composer.is_empty() {
            return;
        }
        let width = self.transcript.page.width;
        if let Some(closed) = dialog.handle(input, width) {
            self.close_dialog(closed);
        }
    }

    fn close_dialog(&mut self, closed: Closed) {
        let Some(mut dialog) = self.dialog.take() else { return };
        let is_in_turn = self.busy.as_ref().is_some_and(|busy| busy.is_turn);
        if let Form::Approval(form) = &dialog.form {
            self.decided.insert(form.pending.id.clone());
        }
        let is_kept = match (&closed, &dialog.form) {
            (Closed::Dismissed, _) => false,
            (_, Form::Approval(form)) => !form.is_brief(self.transcript.page.width),
            (_, Form::Question(_)) => true,
        };
        if is_kept && !dialog.is_spilled {
            let page = &mut self.transcript.page;
            page.add(Block::Apart, dialog.body(page.width).to_vec());
        }
        match (closed, &dialog.form) {
            (Closed::Decided(submission), _) => self.wish(Wish::Decide(submission)),
            // The line of the agent's call will have the answer.
            (Closed::Answered(_), Form::Question(form)) if form.by_turn => {}
            (Closed::Answered(record), _) => self.transcript.page.add(Block::Apart, record),
            // That of a background job is not withdrawn by a cancel.
            (Closed::Dismissed, Form::Approval(form)) if form.pending.running || !is_in_turn => {
                self.wish(Wish::Decide(Submission::new(&form.pending.id, Choice::Deny)));
                self.cancel();
            }
            (Closed::Dismissed, Form::Question(form)) if !form.by_turn => {}
            (Closed::Dismissed, _) => {
                self.dismissed = Some(dialog);
                self.cancel();
            }
        }
    }
}
