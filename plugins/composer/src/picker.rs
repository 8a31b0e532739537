//! A list to choose from.

use std::collections::BTreeSet;

use harness_styled::{Line, Style};

use crate::editor::Editor;
use crate::input::{Input, Key};
use crate::ranking::Ranking;
use crate::view::{View, marker, scroll};

/// Up to this many items have a digit each. A longer list is filtered instead.
const SHORT: usize = 9;
/// The most rows of a long list that are shown at once.
const PAGE: usize = 12;

/// One choice.
#[derive(Clone, Debug)]
pub struct Item {
    /// What it is.
    pub label: String,
    /// Shown dimly after the label.
    pub detail: String,
}

/// What came of an input.
#[derive(Debug, PartialEq)]
pub enum Picked {
    /// Nothing yet.
    Pending,
    /// The indices of the items, in the list's order.
    Chosen(Vec<usize>),
    /// The user's own answer.
    Wrote(String),
    /// No answer.
    Dismissed,
}

/// Asks for one item of a list, or several.
pub struct Picker {
    items: Vec<Item>,
    /// What a filter looks in, for each item of a long list.
    searched: Vec<String>,
    is_multiple: bool,
    is_open: bool,
    /// The filter, or the own answer.
    editor: Editor,
    ranking: Ranking,
    /// A row: one of the matches, or the own answer after them.
    selected: usize,
    top: usize,
    /// `None` until one is toggled.
    ticked: Option<BTreeSet<usize>>,
    /// The last key, if that selected by number where it could also begin an own answer.
    digit: Option<char>,
}

impl Picker {
    /// Starts on item `initial`. With `open`, the user may write an own answer.
    pub fn new(items: Vec<Item>, initial: usize, multiple: bool, open: bool) -> Self {
        let searched = items.iter().map(|item| format!("{} {}", item.label, item.detail));
        let mut picker = Self {
            searched: searched.map(|text| text.trim_end().into()).collect(),
            selected: initial.min(items.len().saturating_sub(1)),
            items,
            is_multiple: multiple,
            is_open: open,
            editor: Editor::default(),
            ranking: Ranking::default(),
            top: 0,
            ticked: None,
            digit: None,
        };
        picker.filter("");
        picker
    }

    /// Applies one input.
    pub fn handle(&mut self, input: &Input) -> Picked {
        if let (Some(digit), Input::Key(Key::Char(_)) | Input::Paste(_)) =
            (self.digit.take(), input)
        {
            self.write(|editor| _ = editor.press(Key::Char(digit)));
        }
        let key = match input {
            &Input::Key(key) => key,
            Input::Paste(text) => return self.write(|editor| editor.paste(text.trim_end())),
            Input::Focus(_) => return Picked::Pending,
        };
        let (last, item) = (self.rows().saturating_sub(1), self.item(self.selected));
        self.selected = match key {
            Key::Escape | Key::Ctrl('c') => return Picked::Dismissed,
            Key::Enter => return self.answer(),
            Key::Char(' ') if let Some(item) = item.filter(|_| self.is_multiple) => {
                return self.choose(item);
            }
            Key::Char(digit) if let Some(item) = self.numbered(digit) => {
                self.selected = item;
                if self.is_open && !self.is_multiple {
                    self.digit = Some(digit);
                    return Picked::Pending;
                }
                return self.choose(item);
            }
            Key::Up | Key::BackTab | Key::Ctrl('p') => self.selected.checked_sub(1).unwrap_or(last),
            Key::Down | Key::Tab | Key::Ctrl('n') => (self.selected + 1) % (last + 1),
            Key::PageUp => self.selected.saturating_sub(PAGE),
            Key::PageDown => last.min(self.selected + PAGE),
            Key::Home if self.editor.is_empty() => 0,
            Key::End if self.editor.is_empty() => last,
            Key::Char(' ') | Key::Newline if self.editor.is_empty() => self.selected,
            _ => return self.write(|editor| _ = editor.press(key)),
        };
        Picked::Pending
    }

    /// The filter, the list and a row of hints, as far as there is room.
    pub fn view(&mut self, width: usize, max_rows: usize) -> View {
        let (width, max_rows) = (width.max(1), max_rows.max(1));
        let has_hints = max_rows > 2;
        let room = max_rows - usize::from(has_hints);
        let mut view = if self.is_short() {
            self.short_list(width, room)
        } else {
            self.long_list(width, room)
        };
        if has_hints {
            view.lines.push(Line::new(&self.hints(width), Style::DIM).clip(width));
        }
        view
    }

    fn is_short(&self) -> bool {
        self.items.len() <= SHORT
    }

    fn item(&self, row: usize) -> Option<usize> {
        self.ranking.matches().get(row).copied()
    }

    fn rows(&self) -> usize {
        let has_own = self.is_open && (self.is_short() || !self.editor.is_empty());
        self.ranking.matches().len() + usize::from(has_own)
    }

    /// In an own answer a digit is only a digit.
    fn numbered(&self, digit: char) -> Option<usize> {
        let item = (digit.to_digit(10)? as usize).checked_sub(1)?;
        (self.is_short() && item.max(self.selected) < self.items.len()).then_some(item)
    }

    fn choose(&mut self, item: usize) -> Picked {
        if !self.is_multiple {
            return Picked::Chosen(vec![item]);
        }
        let ticked = self.ticked.get_or_insert_default();
        if !ticked.remove(&item) {
            ticked.insert(item);
        }
        Picked::Pending
    }

    fn answer(&self) -> Picked {
        let (item, written) = (self.item(self.selected), self.editor.text());
        match (item, &self.ticked) {
            (None, _) if self.is_open && !written.trim().is_empty() => Picked::Wrote(written),
            (_, Some(ticked)) => Picked::Chosen(ticked.iter().copied().collect()),
            (Some(item), None) => Picked::Chosen(vec![item]),
            (None, None) => Picked::Pending,
        }
    }

    fn write(&mut self, edit: impl FnOnce(&mut Editor)) -> Picked {
        if self.is_short() && !self.is_open {
            return Picked::Pending;
        }
        let before = self.editor.buffer().text().shown().to_owned();
        edit(&mut self.editor);
        let after = self.editor.buffer().text().shown().to_owned();
        if after != before && self.is_short() {
            self.selected = self.items.len();
        } else if after != before {
            self.filter(&after);
            self.selected = 0;
        }
        Picked::Pending
    }

    fn filter(&mut self, query: &str) {
        self.ranking.update(query, self.items.len(), false, |index| &self.searched[index]);
    }

    /// What comes before the label in `row`, and the label's style.
    fn lead(&self, row: usize) -> (Line, Style) {
        let (mut line, style) = marker(row == self.selected);
        let Some(item) = self.item(row) else { return (line, style) };
        if self.is_short() {
            line.push(&format!("{}. ", item + 1), style);
        }
        if self.is_multiple {
            let is_ticked = self.ticked.as_ref().is_some_and(|ticked| ticked.contains(&item));
            line.push(if is_ticked { "[x] " } else { "[ ] " }, style);
        }
        (line, style)
    }

    /// Nothing is cut that there is room for: a label may be what the user is agreeing to.
    fn short_list(&mut self, width: usize, room: usize) -> View {
        let mut blocks: Vec<_> =
            (0..self.items.len()).map(|row| self.wrapped(row, width)).collect();
        if self.is_open {
            let (lead, _) = self.lead(self.items.len());
            let mut own = self.editor.view(&lead, width, room, "Type your own answer");
            own.cursor = own.cursor.filter(|_| self.selected == self.items.len());
            blocks.push(own);
        }
        let (mut view, mut selected) = (View::default(), 0..1);
        for (row, block) in blocks.into_iter().enumerate() {
            if row == self.selected {
                selected = view.lines.len()..view.lines.len() + block.lines.len().max(1);
            }
            view.append(block);
        }
        scroll(&mut self.top, selected.end - 1, view.lines.len(), room);
        let visible = scroll(&mut self.top, selected.start, view.lines.len(), room);
        let cursor = view.cursor.map(|(row, column)| (row - visible.start, column));
        View { lines: view.lines.drain(visible).collect(), cursor }
    }

    fn wrapped(&self, row: usize, width: usize) -> View {
        let (lead, style) = self.lead(row);
        let Item { label, detail } = &self.items[row];
        let mut parts: Vec<_> = label.split('\n').map(|part| Line::new(part, style)).collect();
        let beside = Line::new(&format!("  {detail}"), Style::DIM);
        match &mut parts[..] {
            _ if detail.is_empty() => {}
            [only]
                if lead.width() + only.width() + beside.width() <= width
                    && !detail.contains('\n') =>
            {
                *only = only.clone().then(beside);
            }
            _ => parts.extend(detail.lines().map(|part| Line::new(part, Style::DIM))),
        }
        let indent = Line::new(&" ".repeat(lead.width()), Style::PLAIN);
        let columns = width.saturating_sub(lead.width()).max(2);
        let rows = parts.into_iter().flat_map(|part| part.wrap(columns, &Line::default()));
        let leads = [lead].into_iter().chain(std::iter::repeat(indent));
        let lines = leads.zip(rows).map(|(lead, row)| lead.then(row).clip(width));
        View { lines: lines.collect(), cursor: None }
    }

    fn long_list(&mut self, width: usize, room: usize) -> View {
        let mut view = View::default();
        if room > 1 {
            view = self.editor.view(&Line::new("› ", Style::BOLD), width, 1, "Type to filter");
        }
        let (rows, room) = (self.rows(), PAGE.min(room - view.lines.len()));
        let visible = scroll(&mut self.top, self.selected, rows, room);
        let labelled = visible.map(|row| {
            let (lead, style) = self.lead(row);
            let (label, detail) = match self.item(row).map(|item| &self.items[item]) {
                Some(Item { label, detail }) => (label.as_str(), detail.as_str()),
                None => ("Answer with what you typed", ""),
            };
            (lead.with(&label.replace('\n', " "), style), detail)
        });
        let labelled: Vec<_> = labelled.collect();
        let widths = labelled.iter().map(|(line, _)| line.width());
        let column = widths.filter(|&used| used <= width / 2).max().unwrap_or(0);
        view.lines.extend(labelled.into_iter().map(|(mut line, detail)| {
            if let Some(detail) = detail.lines().next() {
                let gap = " ".repeat(column.saturating_sub(line.width()) + 2);
                line.push(&format!("{gap}{detail}"), Style::DIM);
            }
            line.clip(width)
        }));
        if rows == 0 {
            view.lines.push(Line::new("  Nothing matches", Style::DIM).clip(width));
        }
        view
    }

    /// The first hints are left out where the row is narrow.
    fn hints(&self, width: usize) -> String {
        let mut hints = Vec::new();
        if self.rows() > 1 {
            hints.push("↑↓ move".to_owned());
        }
        if !self.is_short() && self.item(self.selected).is_some() {
            hints.push(format!("{}/{}", self.selected + 1, self.ranking.matches().len()));
        }
        if self.is_multiple {
            hints.push("space toggles".into());
        }
        hints.extend(["enter confirms".into(), "esc cancels".into()]);
        let mut rows = (0..hints.len()).map(|first| format!("  {}", hints[first..].join(" · ")));
        rows.find(|row| harness_styled::width(row) <= width).unwrap_or_default()
    }
}
