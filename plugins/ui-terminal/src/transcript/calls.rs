//! A line for each tool call: while it runs, with its newest output.

use std::time::{Duration, Instant};

use harness_seams::message::Message;
use harness_seams::session::events::{ApprovalRequested, ToolCalled, ToolFinished, ToolOutput};
use harness_seams::tools::Status;
use harness_styled::{Line, Style, diff, plain};

use super::beneath;
use super::page::{Block, Fold, Page};
use crate::status::{clock, duration, indented};

const MAX_OUTPUT_ROWS: usize = 5;
const MAX_DIFF_ROWS: usize = 40;
/// A quicker call shows no time.
const NOTICEABLE: Duration = Duration::from_millis(100);

struct Call {
    called: ToolCalled,
    /// By our clock, and by the log's. The wait for an approval does not count.
    began: (Instant, u64),
    /// The approval that it waits for.
    approval: Option<String>,
    was_approved: bool,
    tail: String,
}

#[derive(Default)]
pub struct Calls {
    running: Vec<Call>,
    /// That of a slash command.
    command_tail: String,
    /// The call whose diff an approval has put in the scrollback.
    pub previewed: Option<String>,
}

impl Calls {
    pub fn begin(&mut self, called: ToolCalled, time: u64) {
        self.running.push(Call {
            called,
            began: (Instant::now(), time),
            approval: None,
            was_approved: false,
            tail: String::new(),
        });
    }

    pub fn output(&mut self, ToolOutput { id, tail, .. }: ToolOutput) {
        if id.is_empty() {
            self.command_tail = tail;
        } else if let Some(call) = self.running.iter_mut().find(|call| call.called.id == id) {
            call.tail = tail;
        }
    }

    pub fn hold(&mut self, requested: ApprovalRequested) {
        let call = self.running.iter_mut().find(|call| call.called.id == requested.call);
        if let Some(call) = call.filter(|_| !requested.running) {
            call.approval = Some(requested.id);
        }
    }

    pub fn release(&mut self, approval: &str, time: u64) {
        for call in self.running.iter_mut().filter(|it| it.approval.as_deref() == Some(approval)) {
            (call.approval, call.was_approved, call.began) = (None, true, (Instant::now(), time));
        }
    }

    pub fn finish(
        &mut self,
        page: &mut Page,
        finished: &ToolFinished,
        message: &Message,
        time: u64,
    ) {
        let at = self.running.iter().position(|call| call.called.id == finished.id);
        let call = at.map(|at| self.running.remove(at));
        let ran = call.as_ref().filter(|call| call.approval.is_none());
        let took = ran.map(|call| Duration::from_millis(time.saturating_sub(call.began.1)));
        let (mark, style, verdict) = match finished.status {
            Status::Ok => ("✓", Style::GREEN, ""),
            Status::Denied => ("✗", Style::YELLOW, "denied"),
            Status::Interrupted => ("✗", Style::YELLOW, "interrupted"),
            _ => ("✗", Style::RED, ""),
        };
        let summary = finished.details["summary"].as_str().filter(|_| verdict.is_empty());
        let took = took.filter(|took| *took >= NOTICEABLE).map(duration).unwrap_or_default();
        let subject = call.as_ref().map_or("", |call| &call.called.subject);
        let text = message.results().next().map_or("", |result| result.text.trim_end());
        let size =
            (finished.status == Status::Ok && summary.is_none()).then(|| size(finished, text));
        let approved =
            if call.as_ref().is_some_and(|it| it.was_approved) { "approved" } else { "" };
        let facts = [approved, summary.unwrap_or(verdict), &size.unwrap_or_default(), &took];
        let title = headline(Line::new(mark, style), &finished.name, subject, &facts, page.width);
        let mut lines = vec![title.clone()];
        let patch = finished.details["diff"].as_str().filter(|patch| !patch.is_empty());
        let fold = match patch {
            Some(_) if self.previewed.take_if(|id| *id == finished.id).is_some() => None,
            Some(patch) => {
                let rows = diff(hunks(patch), page.width.saturating_sub(2).max(1));
                let shown = if page.unfolds { rows.len() } else { rows.len().min(MAX_DIFF_ROWS) };
                let more = rows.len() - shown;
                lines.extend(rows.into_iter().take(shown).map(indented));
                (more > 0).then(|| {
                    lines.extend(beneath(
                        &format!("… {more} more lines · ctrl+o"),
                        Style::DIM,
                        page.width,
                    ));
                    Fold { title, text: patch.into(), is_diff: true }
                })
            }
            None => {
                lines.extend(
                    excerpt(finished, text, page.width).into_iter().filter(|_| !page.unfolds),
                );
                Some(Fold { title, text: text.into(), is_diff: false })
            }
        };
        page.add(Block::Activity, lines);
        fold.into_iter().for_each(|fold| page.fold(fold));
    }

    /// A call has no result if the process died during it.
    pub fn close(&mut self, page: &mut Page) {
        for Call { called, .. } in std::mem::take(self).running {
            let mark = Line::new("✗", Style::YELLOW);
            let title =
                headline(mark, &called.name, &called.subject, &["outcome unknown"], page.width);
            page.add(Block::Activity, vec![title]);
        }
    }

    pub fn live(&self, spinner: &str, width: usize) -> Vec<Line> {
        let mut lines = tail(&self.command_tail, width);
        for Call { called, began, approval, tail: output, .. } in &self.running {
            let (mark, time) = match (approval, began.0.elapsed().as_secs()) {
                (Some(_), _) => ("?", String::new()),
                (None, 0) => (spinner, String::new()),
                (None, _) => (spinner, clock(began.0.elapsed())),
            };
            lines.push(headline(
                Line::new(mark, Style::CYAN),
                &called.name,
                &called.subject,
                &[&time],
                width,
            ));
            lines.extend(tail(output, width));
        }
        lines
    }
}

/// The subject gives way to the facts.
fn headline(mark: Line, name: &str, subject: &str, facts: &[&str], width: usize) -> Line {
    let mut subject_lines = subject.trim().lines();
    let mut head = mark.with(" ", Style::PLAIN).with(name, Style::BOLD);
    if let Some(first) = subject_lines.next() {
        let more = if subject_lines.next().is_some() { " …" } else { "" };
        head.push(&format!(" {first}{more}"), Style::PLAIN);
    }
    let facts = facts.iter().filter(|fact| !fact.is_empty()).map(|fact| format!(" · {fact}"));
    let facts = Line::new(&String::from_iter(facts), Style::DIM).clip(width / 2);
    head.clip(width - facts.width()).then(facts)
}

/// How much a command's folded output holds.
fn size(finished: &ToolFinished, text: &str) -> String {
    match command_output(finished, text).map_or(0, |output| output.lines().count()) {
        0 => String::new(),
        1 => "1 line".into(),
        lines => format!("{lines} lines"),
    }
}

fn command_output<'a>(finished: &ToolFinished, text: &'a str) -> Option<&'a str> {
    finished.details.get("exit_code")?;
    let has_any = finished.details["output_bytes"] != 0;
    Some(
        text.rsplit_once("[exit status ")
            .map_or(text, |(output, _)| if has_any { output } else { "" }),
    )
}

/// Why a call failed: a command says that at its end, and any other at the start.
fn excerpt(finished: &ToolFinished, text: &str, width: usize) -> Vec<Line> {
    match finished.status {
        Status::Ok | Status::Interrupted => Vec::new(),
        Status::Error if let Some(output) = command_output(finished, text) => tail(output, width),
        // That line of a refusal is only for the model.
        _ => {
            let lines = text.lines().take(3).filter(|line| !line.starts_with("Nothing ran."));
            let mut rows = beneath(&Vec::from_iter(lines).join("\n"), Style::DIM, width);
            rows.truncate(MAX_OUTPUT_ROWS);
            rows
        }
    }
}

fn tail(text: &str, width: usize) -> Vec<Line> {
    let mut last = Vec::from_iter(text.trim_end().lines().rev().take(MAX_OUTPUT_ROWS));
    last.reverse();
    let lines = last.into_iter().flat_map(|line| plain(line, Style::DIM));
    lines.map(|line| Line::new("  │ ", Style::DIM).then(line).clip(width)).collect()
}

/// The diff of one file without its name, which the call's line has given.
fn hunks(patch: &str) -> &str {
    match patch.find("\n@@") {
        Some(at) if patch.starts_with("--- ") && patch.matches("\n+++ ").count() == 1 => {
            &patch[at + 1..]
        }
        _ => patch,
    }
}
