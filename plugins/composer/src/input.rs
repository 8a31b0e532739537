//! What a person can do at a terminal, and the bytes that stand for it.

use termina::event::{KeyCode, KeyEventKind, Modifiers};
use termina::{Event, Parser};

/// One thing that the terminal sent.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// A key was pressed.
    Key(Key),
    /// Text was pasted. Its lines end in `\n`.
    Paste(String),
    /// The window gained or lost the focus.
    Focus(bool),
}

/// A key, the same from every kind of terminal.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Key {
    Char(char),
    /// In lower case.
    Ctrl(char),
    Alt(char),
    Enter,
    /// Shift-Enter, Alt-Enter or Ctrl-J.
    Newline,
    Tab,
    BackTab,
    Escape,
    Backspace,
    /// Also Ctrl-Backspace, where the terminal tells it apart.
    AltBackspace,
    Delete,
    Left,
    Right,
    /// Ctrl-Left or Alt-Left.
    WordLeft,
    /// Ctrl-Right or Alt-Right.
    WordRight,
    Up,
    Down,
    AltUp,
    Home,
    End,
    PageUp,
    PageDown,
}

impl Input {
    /// What one whole control character or escape sequence means, if anything.
    pub(crate) fn parse(sequence: &[u8]) -> Option<Self> {
        if sequence == b"\x1bOM" {
            return Some(Self::Key(Key::Enter));
        }
        let mut parser = Parser::default();
        parser.parse(in_kitty_form(sequence).as_ref().map_or(sequence, String::as_bytes), false);
        match parser.pop()? {
            Event::FocusIn => Some(Self::Focus(true)),
            Event::FocusOut => Some(Self::Focus(false)),
            Event::Key(event) if event.kind != KeyEventKind::Release => {
                Key::of(event.code, event.modifiers).map(Self::Key)
            }
            _ => None,
        }
    }
}

/// The parser lacks xterm's `CSI 27 ; modifiers ; code ~`, which tmux sends for Shift-Enter.
fn in_kitty_form(sequence: &[u8]) -> Option<String> {
    let fields = sequence.strip_prefix(b"\x1b[27;")?.strip_suffix(b"~")?;
    let (modifiers, code) = str::from_utf8(fields).ok()?.split_once(';')?;
    Some(format!("\x1b[{code};{modifiers}u"))
}

impl Key {
    fn of(code: KeyCode, modifiers: Modifiers) -> Option<Self> {
        if modifiers.intersects(Modifiers::SUPER | Modifiers::HYPER) {
            return None;
        }
        let shift = modifiers.contains(Modifiers::SHIFT);
        let control = modifiers.contains(Modifiers::CONTROL);
        let alt = modifiers.intersects(Modifiers::ALT | Modifiers::META);
        Some(match code {
            // Kitty numbers its function keys in this range.
            KeyCode::Char('\u{e000}'..='\u{f8ff}') => return None,
            KeyCode::Char(letter) if letter.is_control() => return None,
            KeyCode::Char(letter) if control => Self::with_control(letter.to_ascii_lowercase()),
            KeyCode::Char(letter) => {
                let letter = match letter {
                    // Kitty names the key without Shift, and most layouts have these two so.
                    ',' if shift && alt => '<',
                    '.' if shift && alt => '>',
                    _ if shift => letter.to_ascii_uppercase(),
                    _ => letter,
                };
                if alt { Self::Alt(letter) } else { Self::Char(letter) }
            }
            KeyCode::Enter if shift || control || alt => Self::Newline,
            KeyCode::Backspace if control || alt => Self::AltBackspace,
            KeyCode::Delete if control || alt => Self::Alt('d'),
            KeyCode::Left if control || alt => Self::WordLeft,
            KeyCode::Right if control || alt => Self::WordRight,
            KeyCode::Up if alt => Self::AltUp,
            KeyCode::Enter => Self::Enter,
            KeyCode::Tab => Self::Tab,
            KeyCode::BackTab => Self::BackTab,
            KeyCode::Escape => Self::Escape,
            KeyCode::Backspace => Self::Backspace,
            KeyCode::Delete => Self::Delete,
            KeyCode::Left => Self::Left,
            KeyCode::Right => Self::Right,
            KeyCode::Up => Self::Up,
            KeyCode::Down => Self::Down,
            KeyCode::Home => Self::Home,
            KeyCode::End => Self::End,
            KeyCode::PageUp => Self::PageUp,
            KeyCode::PageDown => Self::PageDown,
            _ => return None,
        })
    }

    /// Keys that a legacy terminal can't tell apart mean the same on a modern one.
    fn with_control(letter: char) -> Self {
        match letter {
            'i' => Self::Tab,
            'j' => Self::Newline,
            'm' => Self::Enter,
            '[' => Self::Escape,
            '4' => Self::Ctrl('\\'),
            '7' | '-' | '/' => Self::Ctrl('_'),
            _ => Self::Ctrl(letter),
        }
    }

    /// This key with Alt, for terminals that send Alt as an Esc before the key.
    pub(crate) fn with_alt(self) -> Option<Self> {
        match self {
            Self::Char(letter) => Some(Self::Alt(letter)),
            Self::Enter => Some(Self::Newline),
            Self::Backspace | Self::Ctrl('h') => Some(Self::AltBackspace),
            Self::Left => Some(Self::WordLeft),
            Self::Right => Some(Self::WordRight),
            Self::Up => Some(Self::AltUp),
            Self::Down => Some(Self::Down),
            Self::Delete => Some(Self::Alt('d')),
            _ => None,
        }
    }
}
