//! Arranges what can still change, at the bottom of the screen.

use std::time::{Duration, Instant};

use harness_composer::View;
use harness_sdk::command::printable;
use harness_styled::{Line, Style};

use super::App;
use crate::device::{Frame, Size};
use crate::dialog::{Dialog, Form, below};
use crate::status::{clock, indented};
use crate::transcript::Block;

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const SPIN: Duration = Duration::from_millis(100);
const MAX_WAITING_IN_VIEW: usize = 4;

impl App {
    pub(super) fn draw(&mut self) {
        let size @ Size { columns, rows } = self.device.size();
        self.transcript.page.width = columns;
        let bottom = self.dialog_view(size).unwrap_or_else(|| self.composer_view(size));
        let spinner = if self.dialog.is_some() { "?" } else { self.spinner() };
        let mut lines = self.transcript.live(spinner);
        lines.push(Line::default());
        if self.dialog.is_none() {
            let panel = self.panel(spinner, columns);
            let gap = (!panel.is_empty()).then(Line::default);
            lines.extend(panel.into_iter().chain(gap));
        }
        let View { mut lines, cursor } = below(lines, bottom);
        let excess = lines.len().saturating_sub(rows);
        lines.drain(..excess);
        let cursor = cursor.and_then(|(row, column)| Some((row.checked_sub(excess)?, column)));
        self.device.draw(&self.transcript.page.take(), &Frame { lines, cursor });
    }

    /// When the screen changes with no news. Never, while the agent and the person are idle.
    pub(super) fn next_change(&self) -> Option<Instant> {
        let next = self.busy.as_ref().map(|_| Instant::now() + SPIN).or(self.next_dialog());
        next.filter(|_| self.dialog.is_none())
    }

    fn composer_view(&mut self, Size { columns, rows }: Size) -> View {
        let status = match self.hint {
            Some(hint) => vec![indented(Line::new(hint, Style::YELLOW)).clip(columns)],
            None => self.status.lines(columns, rows / 5),
        };
        let placeholder = match &self.busy {
            Some(busy) if busy.is_turn => "Enter steers, Tab queues",
            _ => "Ask anything, or /help",
        };
        let mut view = self.composer.view(columns, (rows * 2 / 3).max(1), placeholder);
        view.lines.extend(status.into_iter().take(rows.saturating_sub(view.lines.len())));
        view
    }

    /// A body that does not fit goes to the scrollback, where all of it can be read.
    fn dialog_view(&mut self, Size { columns, rows }: Size) -> Option<View> {
        let dialog: &mut Dialog = self.dialog.as_mut()?;
        let max_rows = (rows * 2 / 3).max(rows.min(7));
        let room = rows.saturating_sub(dialog.controls(columns, max_rows).lines.len() + 2);
        if !dialog.is_spilled && dialog.body(columns).len() > room {
            dialog.is_spilled = true;
            self.transcript.page.add(Block::Apart, dialog.body(columns).to_vec());
            if let Form::Approval(form) = &dialog.form {
                self.transcript.calls.previewed = Some(form.pending.call.id.clone());
            }
        }
        let mut body = if dialog.is_spilled { Vec::new() } else { dialog.body(columns).to_vec() };
        body.extend((!body.is_empty()).then(Line::default));
        let mut view = below(body, dialog.controls(columns, max_rows));
        if !self.composer.is_empty() && view.lines.len() < rows {
            view.lines
                .push(Line::new("  your draft is kept, and not sent", Style::DIM).clip(columns));
        }
        Some(view)
    }

    /// What the agent is at, its todo list, and what waits for it.
    fn panel(&self, spinner: &str, width: usize) -> Vec<Line> {
        let is_in_turn = self.busy.as_ref().is_some_and(|busy| busy.is_turn);
        let mut lines = Vec::from_iter(self.activity(spinner));
        lines.extend(self.status.todo_lines(is_in_turn, width));
        lines.extend(self.waiting.iter().take(MAX_WAITING_IN_VIEW).map(|waiting| {
            let label = if waiting.is_steering { "  ↳ steering: " } else { "  ↳ queued: " };
            let start =
                waiting.text.chars().take(width).map(|it| if it == '\n' { ' ' } else { it });
            Line::new(label, Style::DIM).with(&String::from_iter(start), Style::PLAIN)
        }));
        let more = self.waiting.len().saturating_sub(MAX_WAITING_IN_VIEW);
        lines.extend((more > 0).then(|| Line::new(&format!("  ↳ and {more} more"), Style::DIM)));
        lines.iter().map(|line| line.clip(width)).collect()
    }

    /// A quick command shows none.
    fn activity(&self, spinner: &str) -> Option<Line> {
        let busy = self.busy.as_ref().filter(|busy| busy.is_turn || busy.since.elapsed() > SPIN)?;
        let pause = self.transcript.retry.as_ref().and_then(|retry| {
            Some((retry.failures + 1, retry.at.checked_duration_since(Instant::now())?))
        });
        let doing = match pause {
            _ if self.leaving.is_some() => "Leaving".into(),
            _ if busy.is_cancelled => "Cancelling".into(),
            _ if self.next_dialog().is_some() => "A question waits until you stop typing".into(),
            Some((number, left)) => format!("Try {number} in {}s", left.as_secs() + 1),
            None if self.transcript.is_thinking() => "Thinking".into(),
            None => self
                .transcript
                .progress
                .as_deref()
                .map_or("Working".into(), |bar| printable(bar).into_owned()),
        };
        let time = clock(busy.since.elapsed());
        let line = Line::new(spinner, Style::CYAN).with(&format!(" {doing}"), Style::PLAIN);
        Some(line.with(&format!(" · {time} · esc cancels"), Style::DIM))
    }

    fn spinner(&self) -> &'static str {
        let ticks = self.busy.as_ref().map(|busy| busy.since.elapsed().div_duration_f32(SPIN));
        SPINNER[ticks.unwrap_or(0.0) as usize % SPINNER.len()]
    }
}
