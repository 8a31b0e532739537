//! The place where a person writes: an editor with history and completion.

use harness_styled::{Line, Style};

use crate::buffer::Buffer;
use crate::editor::Editor;
use crate::history::History;
use crate::input::{Input, Key};
use crate::menu::{Candidate, Completing, Offers, Word};
use crate::recall::Recall;
use crate::text::Text;
use crate::view::View;

/// A text that is set is folded like a paste beyond this many bytes, to keep keys quick.
const LARGEST_UNFOLDED: usize = 64 << 10;

/// What came of an input.
#[derive(Debug, PartialEq)]
pub enum Edit {
    /// It was used.
    Handled,
    /// The text is ready, and still in place.
    Submit,
    /// It is the caller's to handle.
    Ignored,
}

/// A multi-line editor.
pub struct Composer {
    editor: Editor,
    /// Only a composer of messages has a history, and only it completes.
    recall: Option<Recall>,
    offers: Offers,
    /// There is no menu until the next edit. Text that was pasted or recalled opens none, or it
    /// would take over Enter and the arrows.
    is_menu_shut: bool,
    /// The last input was a paste, whose last backslash is text and asks for no new line.
    has_pasted: bool,
}

impl Composer {
    /// For messages, with history and completion.
    pub fn new(history: History) -> Self {
        Self { recall: Some(Recall::new(history)), ..Self::field() }
    }

    /// For a key or a password: it shows dots, and keeps nothing once the text is taken.
    pub fn secret() -> Self {
        Self { editor: Editor::secret(), ..Self::field() }
    }

    /// For an answer, without history or completion.
    pub fn field() -> Self {
        let (editor, offers) = Default::default();
        Self { editor, recall: None, offers, is_menu_shut: false, has_pasted: false }
    }

    /// Applies one input.
    pub fn handle(&mut self, input: &Input) -> Edit {
        let is_searching = self.recall.as_ref().is_some_and(Recall::is_searching);
        let follows_paste = self.has_pasted;
        if !matches!(input, Input::Focus(_)) {
            self.has_pasted = matches!(input, Input::Paste(_));
        }
        match input {
            Input::Focus(_) => Edit::Ignored,
            _ if is_searching && self.search(input) => Edit::Handled,
            Input::Paste(text) => {
                self.editor.paste(text);
                self.is_menu_shut = true;
                Edit::Handled
            }
            &Input::Key(key) => {
                self.press_in_menu(key).unwrap_or_else(|| self.press(key, follows_paste))
            }
        }
    }

    /// Whether it has no text.
    pub fn is_empty(&self) -> bool {
        self.editor.is_empty()
    }

    /// The text, with its pastes in full.
    pub fn text(&self) -> String {
        self.editor.text()
    }

    /// Returns the text, clears it and adds it to the history.
    pub fn take(&mut self) -> String {
        let text = self.text();
        *self.editor.buffer_mut() = Buffer::default();
        if let Some(recall) = &mut self.recall {
            recall.add(&text);
        }
        text
    }

    /// Replaces the text, in a way that undo takes back.
    pub fn set_text(&mut self, text: &str) {
        let buffer = self.editor.buffer_mut();
        if let Some(recall) = &mut self.recall {
            recall.adopt(buffer);
        }
        if buffer.text().expanded() != text {
            let is_huge = text.len() > LARGEST_UNFOLDED;
            buffer.replace(&if is_huge { Text::folded(text) } else { Text::new(text) });
        }
        self.is_menu_shut = true;
    }

    /// What is being completed at the cursor, and the query so far.
    pub fn completing(&self) -> Option<(Completing, String)> {
        self.word().map(|word| (word.kind, word.query))
    }

    /// Replaces the candidates of that kind. They may come at any time, and need no filtering.
    pub fn offer(&mut self, kind: Completing, candidates: Vec<Candidate>) {
        self.offers.offer(kind, candidates);
    }

    /// The text, or `placeholder` if there is none, and then the menu or the search row.
    pub fn view(&mut self, width: usize, max_rows: usize, placeholder: &str) -> View {
        let (width, max_rows) = (width.max(1), max_rows.max(1));
        let mut below = View::default();
        if max_rows > 1 {
            if let Some(search) = self.recall.as_mut().and_then(|recall| recall.view(width)) {
                below = search;
            } else if let Some(mut menu) = self.offers.menu(self.word()) {
                below.lines = menu.lines(width, max_rows - 1);
            }
        }
        let prompt = Line::new("› ", Style::BOLD);
        let mut view = self.editor.view(&prompt, width, max_rows - below.lines.len(), placeholder);
        view.append(below);
        view
    }

    fn word(&self) -> Option<Word> {
        let completes = self.recall.is_some() && !self.is_menu_shut;
        completes.then(|| Word::at_cursor(self.editor.buffer()))?
    }

    fn search(&mut self, input: &Input) -> bool {
        self.recall.as_mut().is_some_and(|recall| recall.search(input, self.editor.buffer_mut()))
    }

    /// `None` if there is no menu, or it has no use for `key`.
    fn press_in_menu(&mut self, key: Key) -> Option<Edit> {
        let is_for_menu = matches!(key, Key::Up | Key::Down | Key::Ctrl('p' | 'n'))
            || matches!(key, Key::Escape | Key::Tab | Key::Enter);
        let mut menu = self.offers.menu(Some(self.word().filter(|_| is_for_menu)?))?;
        match key {
            Key::Up | Key::Ctrl('p') => menu.step(-1),
            Key::Down | Key::Ctrl('n') => menu.step(1),
            Key::Escape => self.is_menu_shut = true,
            _ => {
                let row = menu.selected().or((key == Key::Tab).then_some(0))?;
                let (word, text) = (&menu.word, menu.text(row));
                let (start, is_typed_out) = (word.start, text == word.query);
                let submits = key == Key::Enter && (is_typed_out || word.kind != Completing::File);
                let continues = word.kind != Completing::Command && text.ends_with('/');
                let mut completed = word.completed(text);
                if continues && is_typed_out && !submits {
                    menu.step(1);
                    return Some(Edit::Handled);
                }
                let is_argument = matches!(word.kind, Completing::Argument(_));
                let is_at_space = self.editor.buffer().after().starts_with(' ');
                if !(submits || continues || is_argument || is_at_space) {
                    completed.push(' ');
                }
                self.editor.replace_from(start, &Text::new(&completed));
                self.is_menu_shut = submits || (is_at_space && !continues);
                return Some(if submits { Edit::Submit } else { Edit::Handled });
            }
        }
        Some(Edit::Handled)
    }

    fn press(&mut self, key: Key, follows_paste: bool) -> Edit {
        let buffer = self.editor.buffer();
        let can_continue = !follows_paste && !self.editor.is_secret();
        match key {
            Key::Enter if can_continue && buffer.before().ends_with('\\') => {
                self.editor.replace_from(buffer.cursor() - 1, &Text::new("\n"));
            }
            Key::Enter => return Edit::Submit,
            Key::Ctrl('d') if self.is_empty() => return Edit::Ignored,
            Key::Up | Key::Ctrl('p') => self.move_vertically(-1),
            Key::Down | Key::Ctrl('n') => self.move_vertically(1),
            Key::Ctrl('r') if let Some(recall) = &mut self.recall => {
                recall.start_search();
                self.is_menu_shut = true;
            }
            _ => {
                let length = buffer.text().shown().len();
                if !self.editor.press(key) {
                    return Edit::Ignored;
                }
                self.is_menu_shut &= self.editor.buffer().text().shown().len() == length;
            }
        }
        Edit::Handled
    }

    fn move_vertically(&mut self, step: isize) {
        self.is_menu_shut = true;
        if !self.editor.move_by_rows(step)
            && let Some(recall) = &mut self.recall
        {
            recall.step(-step, self.editor.buffer_mut());
        }
    }
}
