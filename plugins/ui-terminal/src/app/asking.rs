//! Opens and closes dialogs.

use std::time::{Duration, Instant};

use harness_composer::Input;
use harness_seams::approval::{Choice, Submission};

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
            Some(Form::Approval(form)) if form.deadline.is_some_and(|at| at <= Instant::now()) => {
                self.close_dialog(form.decide());
            }
            Some(Form::Question(form)) if form.is_withdrawn() => self.dialog = None,
            _ => {}
        }
        if self.dialog.is_some() || self.next_dialog().is_none_or(|at| at > Instant::now()) {
            return;
        }
        let approval = || {
            let pending = self.approvals.iter().find(|it| !self.decided.contains(&it.id))?;
            Some(Form::Approval(ApprovalForm::new(pending.clone(), &self.session)))
        };
        let form = self.questions.pop_front().map(Form::Question).or_else(approval);
        if !matches!(&form, Some(Form::Question(form)) if !form.by_turn) {
            self.ring("harness needs your answer");
        }
        self.dialog = form.map(Dialog::new);
    }

    /// When the next one may open, if one waits.
    pub(super) fn next_dialog(&self) -> Option<Instant> {
        let waits = !self.questions.is_empty() || self.approvals.len() > self.decided.len();
        waits.then(|| if self.composer.is_empty() { self.last_key } else { self.last_key + TYPING })
    }

    pub(super) fn answer(&mut self, input: &Input) {
        let width = self.transcript.page.width;
        if let Some(closed) = self.dialog.as_mut().and_then(|dialog| dialog.handle(input, width)) {
            self.close_dialog(closed);
        }
    }

    fn close_dialog(&mut self, closed: Closed) {
        let Some(mut dialog) = self.dialog.take() else { return };
        let is_in_turn = self.busy.as_ref().is_some_and(|busy| busy.is_turn);
        if let Form::Approval(form) = &dialog.form {
            self.decided.insert(form.pending.id.clone());
        }
        match (closed, &dialog.form) {
            (Closed::Decided(submission), _) => self.wish(Wish::Decide(submission)),
            (Closed::Answered(record), form) => {
                // The line of the agent's call will have the answer.
                let is_own = matches!(form, Form::Question(form) if !form.by_turn);
                let page = &mut self.transcript.page;
                if !dialog.is_spilled {
                    page.add(Block::Apart, dialog.body(page.width).to_vec());
                }
                page.add(Block::Apart, if is_own { record } else { Vec::new() });
            }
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
