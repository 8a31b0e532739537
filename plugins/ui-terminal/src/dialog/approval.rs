//! May this call run?

use harness_composer::{Composer, Edit, Input, Key, View};
use harness_front::approval::{RUNS, heading, touches};
use harness_seams::approval::{Choice, Pending, Submission};
use harness_seams::claim::Kind;
use harness_styled::{Line, Style, code, diff, plain};

use super::{Closed, below};

pub struct ApprovalForm {
    pub pending: Pending,
    heading: String,
    choices: Vec<(Choice, &'static str)>,
    /// None at first, so that an Enter which was meant for something else answers nothing.
    selected: Option<usize>,
    /// A choice's word, or else the reason for a refusal.
    field: Composer,
}

impl ApprovalForm {
    pub fn new(pending: Pending, session: &str) -> Self {
        let mut choices = vec![(Choice::Once, "yes"), (Choice::Deny, "no")];
        if !pending.rules.is_empty() {
            choices.splice(1..1, [(Choice::Session, "session"), (Choice::Always, "always")]);
        }
        Self {
            heading: heading(&pending, session),
            pending,
            choices,
            selected: None,
            field: Composer::field(),
        }
    }

    /// Whether the call's own line will say all that is approved.
    pub fn is_brief(&self, width: usize) -> bool {
        let Pending { call, diff, .. } = &self.pending;
        let all = call.arguments.to_string();
        let subject = call.subject_text().unwrap_or(&all);
        !diff.is_empty() || !subject.contains('\n') && subject.len() < width / 2
    }

    pub fn body(&self, width: usize) -> Vec<Line> {
        let Pending { call, reason, rules, diff: patch, .. } = &self.pending;
        let margin = Line::new("  ", Style::PLAIN);
        let heading = Line::new(&self.heading, Style::YELLOW.and(Style::BOLD));
        let mut lines = heading.with(&format!(": {reason}"), Style::PLAIN).wrap(width, &margin);
        let is_script = call.claims.iter().any(|claim| claim.kind == Kind::Command);
        let inner = width.saturating_sub(4).max(1);
        let shown = match patch.is_empty() {
            false => diff(patch, inner),
            true => Vec::from_iter(call.arguments.as_object().into_iter().flatten().flat_map(
                |(name, value)| match value.as_str() {
                    Some(text) if call.is_subject(name) && is_script => code(text, "bash"),
                    Some(text) if call.is_subject(name) => plain(text, Style::PLAIN),
                    Some(text) if text.contains('\n') => {
                        plain(&format!("{name}:\n{text}"), Style::PLAIN)
                    }
                    _ => plain(&format!("{name}: {value}"), Style::PLAIN),
                },
            )),
        };
        lines.extend(quoted(shown, inner));
        let fact = |label: &str, text: &str| {
            Line::new(&format!("  {label} "), Style::DIM).with(text, Style::PLAIN).fold(width)
        };
        for (verb, target) in touches(call) {
            match verb {
                RUNS => lines
                    .extend(fact(RUNS, "").into_iter().chain(quoted(code(target, "bash"), inner))),
                _ => lines.extend(fact(verb, target)),
            }
        }
        lines.extend(rules.iter().flat_map(|rule| fact("rule:", rule)));
        lines
    }

    pub fn controls(&mut self, width: usize, max_rows: usize, is_spilled: bool) -> View {
        let reason = self.reason();
        let choices = self.choices.iter().enumerate().map(|(index, (choice, word))| {
            let label = match choice {
                Choice::Once => "Yes, once",
                Choice::Session => "Session: allow the rule until it ends",
                Choice::Always => "Always: save the rule for this workspace",
                _ => "No",
            };
            let (mark, style) = match Some(index) == self.selected {
                true => ("❯", Style::CYAN.and(Style::BOLD)),
                false => (" ", Style::PLAIN),
            };
            Line::new(&format!("{mark} {}  {label}", &word[..1]), style).clip(width)
        });
        let above = format!("Allow the {} call above?", self.pending.call.name);
        let ask = Line::new(if is_spilled { &above } else { "Allow?" }, Style::BOLD).clip(width);
        let lines = Vec::from_iter([ask].into_iter().chain(choices));
        let rows = max_rows.saturating_sub(lines.len()).max(1);
        let hint = match self.selected {
            Some(_) => "enter confirms · esc cancels",
            None => "type a letter or why not, then enter · esc cancels",
        };
        let field = match reason {
            Some(_) => self.field.view(width, rows, ""),
            None => View {
                lines: vec![Line::new(&format!("  {hint}"), Style::DIM).clip(width)],
                cursor: None,
            },
        };
        below(lines, field)
    }

    pub fn handle(&mut self, input: &Input) -> Option<Closed> {
        let count = self.choices.len();
        match input {
            Input::Key(Key::Escape | Key::Ctrl('c')) => return Some(Closed::Dismissed),
            Input::Key(key @ (Key::Up | Key::Down)) if self.reason().is_none() => {
                self.field.set_text("");
                self.selected = Some(match (key, self.selected) {
                    (Key::Up, selected) => (selected.unwrap_or(0) + count - 1) % count,
                    (_, selected) => selected.map_or(0, |at| (at + 1) % count),
                });
            }
            _ => match self.field.handle(input) {
                Edit::Submit => return self.decide(),
                Edit::Handled => self.follow_field(),
                Edit::Ignored => {}
            },
        }
        None
    }

    fn decide(&self) -> Option<Closed> {
        let submission = Submission::new(&self.pending.id, self.choices.get(self.selected?)?.0);
        Some(Closed::Decided(submission.reason(self.reason().unwrap_or_default())))
    }

    fn follow_field(&mut self) {
        let typed = self.field.text();
        self.selected = (!typed.is_empty()).then(|| self.named().unwrap_or(self.choices.len() - 1));
    }

    /// The choice whose word or letter was typed.
    fn named(&self) -> Option<usize> {
        let typed = self.field.text().to_lowercase();
        self.choices.iter().position(|(_, word)| typed == *word || typed == word[..1])
    }

    fn reason(&self) -> Option<String> {
        (!self.field.is_empty() && self.named().is_none()).then(|| self.field.text())
    }
}

/// Each row is marked, so that none can pass for ours.
fn quoted(lines: Vec<Line>, width: usize) -> impl Iterator<Item = Line> {
    let rows = lines.into_iter().flat_map(move |line| (0..).zip(line.fold(width)));
    rows.map(|(index, row)| {
        Line::new(if index == 0 { "  │ " } else { "  ┆ " }, Style::YELLOW).then(row)
    })
}
