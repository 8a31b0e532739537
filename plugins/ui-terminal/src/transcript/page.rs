//! Lines on their way to the scrollback, and what was folded away.

use std::collections::VecDeque;

use harness_sdk::Error;
use harness_styled::{Line, Style, diff, plain};

use super::beneath;

const MAX_PROMPT_ROWS: usize = 24;
const MAX_FOLDS: usize = 50;

/// A blank line parts blocks of different kinds.
#[derive(Clone, Copy, PartialEq)]
pub enum Block {
    Prompt,
    Answer,
    /// Calls and notices.
    Activity,
    /// It is also parted from the next of its kind.
    Apart,
}

/// Something that Ctrl-O shows.
pub struct Fold {
    pub title: Line,
    pub text: String,
    pub is_diff: bool,
}

pub struct Page {
    pub width: usize,
    /// Nothing is folded.
    pub unfolds: bool,
    settled: Vec<Line>,
    last: Option<Block>,
    /// Since the last prompt.
    folds: VecDeque<Fold>,
}

impl Page {
    pub fn new(width: usize, unfolds: bool) -> Self {
        Self { width, unfolds, settled: Vec::new(), last: None, folds: VecDeque::new() }
    }

    pub fn take(&mut self) -> Vec<Line> {
        std::mem::take(&mut self.settled)
    }

    pub fn needs_gap(&self, block: Block) -> bool {
        self.last.is_some_and(|last| last != block || block == Block::Apart)
    }

    pub fn add(&mut self, block: Block, lines: Vec<Line>) {
        if !lines.is_empty() {
            self.settled.extend(self.needs_gap(block).then(Line::default).into_iter().chain(lines));
            self.last = Some(block);
        }
    }

    /// Whatever comes next is a new block.
    pub fn end_block(&mut self) {
        self.last = self.last.map(|_| Block::Apart);
    }

    /// Adds a remark to the last block.
    pub fn append(&mut self, text: &str) {
        self.settled.extend(beneath(text, Style::DIM, self.width));
    }

    pub fn note(&mut self, text: &str, style: Style) {
        let margin = Line::new("  ", Style::PLAIN);
        let lines = plain(text, style).into_iter().flat_map(|line| line.wrap(self.width, &margin));
        self.add(Block::Activity, lines.collect());
    }

    pub fn error(&mut self, error: &Error) {
        self.note(&format!("error: {error}"), Style::RED);
    }

    pub fn prompt(&mut self, text: &str) {
        self.folds.clear();
        self.end_block();
        self.add(Block::Prompt, self.prompt_lines(text));
    }

    /// A long paste is shown by its start.
    pub fn prompt_lines(&self, text: &str) -> Vec<Line> {
        let start = &text[..text.floor_char_boundary(MAX_PROMPT_ROWS * self.width * 4)];
        let (mut mark, margin) = ("› ", Line::new("  ", Style::PLAIN));
        let mut rows = Vec::from_iter(plain(start, Style::BOLD).into_iter().flat_map(|line| {
            let mark = Line::new(std::mem::replace(&mut mark, "  "), Style::CYAN.and(Style::BOLD));
            mark.then(line).wrap(self.width, &margin)
        }));
        if rows.len() > MAX_PROMPT_ROWS || start.len() < text.len() {
            rows.truncate(MAX_PROMPT_ROWS / 2);
            let size = format!("… {} lines and {} bytes in all", text.lines().count(), text.len());
            rows.extend(beneath(&size, Style::DIM, self.width));
        }
        rows
    }

    pub fn fold(&mut self, fold: Fold) {
        if self.unfolds {
            let body = self.body(&fold);
            return self.settled.extend(body);
        }
        if self.folds.len() == MAX_FOLDS {
            self.folds.pop_front();
        }
        self.folds.push_back(fold);
    }

    /// Says whether there was anything to show.
    pub fn unfold(&mut self) -> bool {
        let folds = std::mem::take(&mut self.folds);
        for fold in &folds {
            let lines = [fold.title.clip(self.width)].into_iter().chain(self.body(fold)).collect();
            self.add(Block::Apart, lines);
        }
        !folds.is_empty()
    }

    fn body(&self, fold: &Fold) -> Vec<Line> {
        match fold.is_diff {
            true => diff(&fold.text, self.width),
            false => beneath(fold.text.trim_end(), Style::DIM, self.width),
        }
    }
}
