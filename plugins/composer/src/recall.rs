//! Walks and searches the history without losing what was being written.

use std::collections::{HashMap, HashSet};
use std::mem;

use harness_styled::{Line, Style};

use crate::buffer::Buffer;
use crate::editor::Editor;
use crate::history::History;
use crate::input::{Input, Key};
use crate::text::Text;
use crate::view::View;

#[derive(Default)]
pub struct Recall {
    history: History,
    /// How far back the text being edited is. The draft is at 0.
    depth: usize,
    /// The draft and the entries that were visited, with their edits.
    aside: HashMap<usize, Buffer>,
    search: Option<Search>,
}

#[derive(Default)]
struct Search {
    query: Editor,
    /// The depth to go back to if it is given up.
    origin: usize,
    /// The depths of the matches that were shown for this query, the current one last.
    found: Vec<usize>,
    has_failed: bool,
}

impl Recall {
    pub fn new(history: History) -> Self {
        Self { history, ..Self::default() }
    }

    pub fn add(&mut self, text: &str) {
        *self = Self::new(mem::take(&mut self.history));
        self.history.add(text);
    }

    /// Goes `step` entries back, if there is one there.
    pub fn step(&mut self, step: isize, buffer: &mut Buffer) {
        if let Some(depth) = self.depth.checked_add_signed(step) {
            self.go_to(depth, buffer);
        }
    }

    /// Makes the text being edited the draft. Undo brings back the old draft.
    pub fn adopt(&mut self, buffer: &mut Buffer) {
        if let Some(mut draft) = self.aside.remove(&0) {
            draft.replace(buffer.text());
            *buffer = draft;
        }
        *self = Self::new(mem::take(&mut self.history));
    }

    pub fn is_searching(&self) -> bool {
        self.search.is_some()
    }

    pub fn start_search(&mut self) {
        self.search = Some(Search { origin: self.depth, ..Search::default() });
    }

    /// Whether a search took `input`. A key that it has no use for ends it, keeping the match.
    pub fn search(&mut self, input: &Input, buffer: &mut Buffer) -> bool {
        let Some(mut search) = self.search.take() else { return false };
        match input {
            Input::Key(Key::Enter | Key::Tab) => return true,
            Input::Key(Key::Escape) => {
                self.go_to(search.origin, buffer);
                return true;
            }
            Input::Key(Key::Ctrl('r' | 'p') | Key::Up) => {}
            Input::Key(Key::Ctrl('s' | 'n') | Key::Down) => {
                search.found.truncate(search.found.len().saturating_sub(2));
            }
            Input::Key(
                key @ (Key::Char(_)
                | Key::Backspace
                | Key::AltBackspace
                | Key::Ctrl('h' | 'u' | 'w')),
            ) => {
                search.query.press(*key);
                search.found.clear();
            }
            Input::Paste(text) => {
                search.query.paste(text);
                search.found.clear();
            }
            _ => return false,
        }
        let found = self.next_match(&search);
        search.has_failed = found.is_none() && search.found.is_empty();
        match found {
            Some((depth, offset)) => {
                search.found.push(depth);
                self.go_to(depth, buffer);
                buffer.move_to(offset);
            }
            None if search.has_failed => self.go_to(search.origin, buffer),
            None => {}
        }
        self.search = Some(search);
        true
    }

    /// The search's row, if one is on.
    pub fn view(&mut self, width: usize) -> Option<View> {
        let search = self.search.as_mut()?;
        let prompt = match search.has_failed {
            true => Line::new("  no match: ", Style::YELLOW),
            false => Line::new("  search: ", Style::DIM),
        };
        Some(search.query.view(&prompt, width, 1, "Ctrl-R older · Enter accept · Esc cancel"))
    }

    /// The depth of the next older match, and where in it to put the cursor. Case counts only if
    /// the query has a capital.
    fn next_match(&mut self, search: &Search) -> Option<(usize, usize)> {
        let query = search.query.text();
        let minds_case = query.contains(char::is_uppercase);
        let seen = search.found.iter().filter_map(|&at| self.history.get(at).map(String::from));
        let seen: HashSet<_> = seen.collect();
        let mut depth = search.found.last().copied().unwrap_or(0);
        loop {
            depth += 1;
            let entry = self.history.get(depth)?;
            let at =
                if minds_case { entry.find(&query) } else { entry.to_lowercase().find(&query) };
            if let Some(at) = at.filter(|_| !seen.contains(entry)) {
                // On the match's line, so that it is in view.
                let rest = entry.get(at..).and_then(|rest| rest.find('\n'));
                return Some((depth, rest.map_or(entry.len(), |length| at + length)));
            }
        }
    }

    fn go_to(&mut self, depth: usize, buffer: &mut Buffer) {
        if depth == self.depth {
            return;
        }
        let visited = self.aside.remove(&depth);
        if let Some(next) =
            visited.or_else(|| Some(Buffer::new(Text::new(self.history.get(depth)?))))
        {
            self.aside.insert(mem::replace(&mut self.depth, depth), mem::replace(buffer, next));
        }
    }
}
