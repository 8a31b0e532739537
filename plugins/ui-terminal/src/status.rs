//! What stays in view: the status line, and the todo list.

use std::time::{Duration, Instant};

use harness_seams::llm::Route;
use harness_seams::scope::Sandbox;
use harness_seams::session::events::{Progress, Todo};
use harness_styled::{Line, Style};

const MAX_TODOS_IN_VIEW: usize = 6;

#[derive(Default)]
pub struct Status {
    /// Answers may overtake each other. Absent until the first has come.
    pub asked: Option<Instant>,
    pub route: Option<Route>,
    pub tokens: u64,
    /// Absent if a price is unknown.
    pub cost: Option<f64>,
    pub sandbox: Option<Sandbox>,
    pub badges: Vec<String>,
    pub todos: Vec<Todo>,
}

impl Status {
    /// On a narrow screen it takes more rows, and then leaves out what comes last.
    pub fn lines(&self, width: usize, max_rows: usize) -> Vec<Line> {
        let mut rows = vec![Line::default()];
        for part in self.parts() {
            let is_full = rows.len() >= max_rows;
            match rows.last_mut() {
                Some(row) if row.width() == 0 => *row = indented(part).clip(width),
                Some(row) if row.width() + 3 + part.width() <= width => {
                    *row = std::mem::take(row).with(" · ", Style::DIM).then(part);
                }
                _ if is_full => {}
                _ => rows.push(indented(part).clip(width)),
            }
        }
        rows
    }

    fn parts(&self) -> Vec<Line> {
        if self.asked.is_none() {
            return Vec::new();
        }
        let mut parts = Vec::from_iter(self.badges.iter().map(|it| Line::new(it, Style::CYAN)));
        parts.push(match &self.route {
            Some(route) => {
                Line::new(format!("{} {}", route.model, route.effort).trim_end(), Style::DIM)
            }
            None => Line::new("no model: /setup", Style::YELLOW),
        });
        parts.push(match self.route.as_ref().and_then(|route| route.context_window) {
            Some(window) => {
                let percent = self.tokens.saturating_mul(100).div_ceil(window.max(1));
                let style = if percent >= 70 { Style::YELLOW } else { Style::DIM };
                Line::new(&format!("context {percent}% of {}", rounded(window)), style)
            }
            None => Line::new(&format!("context {}", rounded(self.tokens)), Style::DIM),
        });
        parts.push(Line::new(
            &match self.cost {
                Some(cost) if cost > 0.0 && cost < 0.1 => format!("${cost:.4}"),
                Some(cost) => format!("${cost:.2}"),
                None => "cost unknown".into(),
            },
            Style::DIM,
        ));
        parts.extend(self.sandbox.map(|mode| {
            let style = if mode == Sandbox::Off { Style::YELLOW } else { Style::DIM };
            Line::new(&format!("sandbox {}", mode.name()), style)
        }));
        parts
    }

    /// A long list is shown from just before its first open item.
    pub fn todo_lines(&self, is_working: bool, width: usize) -> Vec<Line> {
        let first_open = self.todos.iter().position(|todo| todo.status != Progress::Completed);
        if first_open.is_none() && !is_working {
            return Vec::new();
        }
        let last_start = self.todos.len().saturating_sub(MAX_TODOS_IN_VIEW);
        let start = first_open.map_or(last_start, |open| open.saturating_sub(1).min(last_start));
        let shown = self.todos.iter().skip(start).take(MAX_TODOS_IN_VIEW).map(|todo| {
            let (mark, style) = match todo.status {
                Progress::Completed => ("✓ ", Style::DIM),
                Progress::InProgress => ("▸ ", Style::CYAN.and(Style::BOLD)),
                _ => ("☐ ", Style::PLAIN),
            };
            Line::new(mark, style).with(&todo.text, style)
        });
        let done = self.todos.iter().filter(|todo| todo.status == Progress::Completed).count();
        let count = Line::new(&format!("{done} of {} done", self.todos.len()), Style::DIM);
        shown.chain((last_start > 0).then_some(count)).map(|it| indented(it).clip(width)).collect()
    }
}

pub fn indented(line: Line) -> Line {
    Line::new("  ", Style::PLAIN).then(line)
}

/// With tenths of a second only while they matter.
pub fn duration(time: Duration) -> String {
    if time.as_secs() < 10 { format!("{:.1}s", time.as_secs_f64()) } else { clock(time) }
}

/// For a time that is still running.
pub fn clock(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds => format!("{}m {:02}s", seconds / 60, seconds % 60),
    }
}

fn rounded(tokens: u64) -> String {
    match tokens {
        ..1_000 => tokens.to_string(),
        1_000..10_000 => format!("{:.1}k", tokens as f64 / 1e3),
        10_000..1_000_000 => format!("{}k", tokens / 1_000),
        _ => format!("{:.1}M", tokens as f64 / 1e6),
    }
}
