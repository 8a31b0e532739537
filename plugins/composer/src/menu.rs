//! Completion of commands, their arguments and files.

use std::collections::HashMap;

use harness_styled::{Line, Style, width};

use crate::buffer::Buffer;
use crate::mentions;
use crate::ranking::{Fit, Ranking};
use crate::text::TOKEN;
use crate::view::{marker, scroll};

const ROWS: usize = 8;

/// What kind of thing is being completed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Completing {
    /// A name after a `/` that starts the text.
    Command,
    /// What follows the command of this name.
    Argument(String),
    /// A path after `@`.
    File,
}

/// One possible completion.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// Without a leading `/` or `@`. A folder ends in `/`.
    pub text: String,
    /// A few words shown beside it.
    pub detail: String,
}

/// The unfinished word before the cursor.
#[derive(Clone, PartialEq)]
pub struct Word {
    pub kind: Completing,
    /// Where it starts, with its `/` or `@`.
    pub start: usize,
    pub query: String,
}

impl Word {
    pub fn at_cursor(buffer: &Buffer) -> Option<Self> {
        let (before, after) = (buffer.before(), buffer.after());
        if after.starts_with(|next: char| !next.is_whitespace()) {
            return None;
        }
        let line = buffer.line_start();
        if let Some((start, query)) = mentions::unfinished(&before[line..]) {
            return Some(Self { kind: Completing::File, start: line + start, query });
        }
        let command = before.strip_prefix('/').filter(|rest| !rest.contains(['\n', TOKEN]))?;
        let Some((name, rest)) = command.split_once(' ') else {
            return Some(Self { kind: Completing::Command, start: 0, query: command.into() });
        };
        let query = rest.trim_start();
        let kind = Completing::Argument(name.into());
        let word = Self { kind, start: before.len() - query.len(), query: query.into() };
        (!name.is_empty() && after.is_empty()).then_some(word)
    }

    /// What replaces it.
    pub fn completed(&self, candidate: &str) -> String {
        match self.kind {
            Completing::Command => format!("/{candidate}"),
            Completing::Argument(_) => candidate.into(),
            Completing::File => mentions::mention(candidate),
        }
    }
}

#[derive(Default)]
struct List {
    candidates: Vec<Candidate>,
    ranking: Ranking,
}

/// All that was offered, and the place in the menu.
#[derive(Default)]
pub struct Offers {
    lists: HashMap<Completing, List>,
    place: Place,
}

#[derive(Default)]
struct Place {
    word: Option<Word>,
    /// The text that the user moved to. Its row may change when more is offered.
    chosen: Option<String>,
    top: usize,
}

impl Offers {
    pub fn offer(&mut self, kind: Completing, candidates: Vec<Candidate>) {
        self.lists.insert(kind, List { candidates, ranking: Ranking::default() });
    }

    /// The menu for `word`, if anything matches it.
    pub fn menu(&mut self, word: Option<Word>) -> Option<Menu<'_>> {
        if self.place.word != word {
            self.place = Place { word: word.clone(), ..Place::default() };
        }
        let word = word?;
        let List { candidates, ranking } = self.lists.get_mut(&word.kind)?;
        let are_paths = word.kind == Completing::File;
        ranking.update(&word.query, candidates.len(), are_paths, |index| &candidates[index].text);
        let matches = ranking.matches();
        (!matches.is_empty()).then_some(Menu { word, candidates, matches, place: &mut self.place })
    }
}

/// An open menu. It has at least one row.
pub struct Menu<'a> {
    pub word: Word,
    candidates: &'a [Candidate],
    matches: &'a [usize],
    place: &'a mut Place,
}

impl Menu<'_> {
    pub fn text(&self, row: usize) -> &str {
        &self.candidates[self.matches[row]].text
    }

    /// An argument may be free text or left out, so a loose match is not selected unasked.
    pub fn selected(&self) -> Option<usize> {
        let row_of = |chosen| (0..self.matches.len()).find(|&row| self.text(row) == chosen);
        let Word { kind, query, .. } = &self.word;
        let is_loose = query.is_empty() || Fit::of(self.text(0), query) > Fit::Prefix;
        let first = (!matches!(kind, Completing::Argument(_)) || !is_loose).then_some(0);
        self.place.chosen.as_deref().and_then(row_of).or(first)
    }

    pub fn step(&mut self, step: isize) {
        let from = self.selected().map_or(if step > 0 { -1 } else { 0 }, |row| row as isize);
        let row = (from + step).rem_euclid(self.matches.len() as isize);
        self.place.chosen = Some(self.text(row as usize).into());
    }

    pub fn lines(&mut self, columns: usize, max_rows: usize) -> Vec<Line> {
        let (selected, count) = (self.selected(), self.matches.len());
        let has_counter = count > ROWS.min(max_rows) && max_rows > 2;
        let room = ROWS.min(max_rows - usize::from(has_counter));
        let visible = scroll(&mut self.place.top, selected.unwrap_or(0), count, room);
        let label = |row| match self.word.kind {
            Completing::Command => format!("/{}", self.text(row)),
            Completing::Argument(_) => self.text(row).into(),
            Completing::File => end_of(self.text(row), columns.saturating_sub(2)),
        };
        let widest = visible.clone().map(|row| width(&label(row))).max().unwrap_or(0);
        let lines = visible.map(|row| {
            let (line, style) = marker(selected == Some(row));
            let mut line = line.with(&label(row), style);
            if let Some(detail) = self.candidates[self.matches[row]].detail.lines().next() {
                let gap = (widest + 2).saturating_sub(line.width()) + 2;
                line.push(&format!("{}{detail}", " ".repeat(gap)), Style::DIM);
            }
            line
        });
        let counter = format!("  {}/{count}", selected.map_or(0, |row| row + 1));
        let counter = has_counter.then(|| Line::new(&counter, Style::DIM));
        lines.chain(counter).map(|line| line.clip(columns)).collect()
    }
}

/// Drops folders from the start of a path until it fits, since its end tells most.
fn end_of(path: &str, columns: usize) -> String {
    if width(path) <= columns {
        return path.into();
    }
    let ends = path.trim_end_matches('/').match_indices('/').map(|(at, _)| &path[at..]);
    let end = ends.clone().find(|end| width(end) < columns).or_else(|| ends.clone().next_back());
    end.map_or_else(|| path.into(), |end| format!("…{end}"))
}
