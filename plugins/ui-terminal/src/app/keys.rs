//! What the keys do that the composer leaves to us.

use std::path::Path;
use std::time::Instant;

use harness_composer::{Candidate, Completing, Edit, Input, Key};
use harness_front::attach::is_media;
use harness_front::typed::Order;
use harness_styled::{Line, Style};

use super::{App, INTERRUPTED};
use crate::mail::Wish;

const AGAIN_TO_QUIT: &str = "ctrl+c again to quit";
const KEYS: [(&str, &str); 12] = [
    ("enter", "Send; during a turn, steer its next step"),
    ("tab", "During a turn, queue this for when it ends"),
    ("shift+enter", "A new line; also alt+enter, ctrl+j, or \\ and enter"),
    ("esc", "Cancel the turn, and take back what is queued"),
    ("alt+up", "Take back what is queued"),
    ("up, ctrl+r", "Go through, or search, what you typed before"),
    ("@file", "Attach a file or an image"),
    ("shift+tab", "Plan mode on or off"),
    ("ctrl+o", "Show folded reasoning and results"),
    ("ctrl+g", "Edit the draft in $EDITOR"),
    ("ctrl+l, z", "Clear the screen; suspend"),
    ("ctrl+d", "Quit; also ctrl+c twice"),
];

impl App {
    pub(super) fn input(&mut self, input: Input) {
        if let Input::Focus(has_focus) = input {
            return self.has_focus = Some(has_focus);
        }
        self.last_key = Instant::now();
        let hint = self.hint.take();
        match &input {
            Input::Key(Key::Ctrl('z')) => return self.suspend(),
            Input::Key(Key::Ctrl('l')) => return self.device.clear(),
            _ if self.dialog.is_some() => return self.answer(&input),
            _ => {}
        }
        let input = match input {
            Input::Paste(text) if self.composer.is_empty() && only_looks_like_a_command(&text) => {
                self.composer.set_text(" ");
                Input::Paste(text)
            }
            Input::Paste(text) => Input::Paste(dropped_picture(&text).unwrap_or(text)),
            other => other,
        };
        match (self.composer.handle(&input), input) {
            (Edit::Submit, _) => self.submit(Wish::Say),
            (Edit::Ignored, Input::Key(key)) => self.key(key, hint),
            _ => {}
        }
        self.ask_for_candidates();
    }

    fn key(&mut self, key: Key, hint: Option<&str>) {
        let can_cancel = self.busy.as_ref().is_some_and(|busy| !busy.is_cancelled);
        match key {
            Key::Escape => self.cancel(),
            Key::Tab if self.busy.is_some() => self.submit(Wish::Queue),
            Key::BackTab => self.wish(Wish::Say("/plan".into())),
            Key::AltUp => self.wish(Wish::Recall),
            // Something will not stop.
            Key::Ctrl('c' | 'd') if self.leaving.is_some() => self.exit = Some(INTERRUPTED),
            Key::Ctrl('c') if !self.composer.is_empty() => self.composer.set_text(""),
            Key::Ctrl('c') if can_cancel => self.cancel(),
            Key::Ctrl('c') if hint != Some(AGAIN_TO_QUIT) => self.hint = Some(AGAIN_TO_QUIT),
            Key::Ctrl('c' | 'd') => self.leave(0),
            Key::Ctrl('o') if !self.transcript.page.unfold() => {
                self.hint = Some("nothing is folded")
            }
            Key::Ctrl('g') => self.edit(),
            _ => {}
        }
    }

    fn submit(&mut self, wish: fn(String) -> Wish) {
        if !self.composer.text().trim().is_empty() {
            let text = self.composer.take();
            self.wish(wish(text.trim_end().into()));
        }
    }

    /// The driver may have begun something that we have yet to hear of.
    pub(super) fn cancel(&mut self) {
        if let Some(busy) = &mut self.busy {
            busy.is_cancelled = true;
        }
        self.wish(Wish::Cancel);
    }

    fn edit(&mut self) {
        match self.device.edit(&self.composer.text()) {
            Ok(text) => self.composer.set_text(&text),
            Err(error) => self.transcript.page.error(&error),
        }
        self.last_key = Instant::now();
    }

    fn suspend(&mut self) {
        if self.device.suspend().is_err() {
            self.leave(INTERRUPTED);
        }
    }

    fn ask_for_candidates(&mut self) {
        let Some(wanted) = self.composer.completing() else { return self.completing = None };
        let had = self.completing.as_ref();
        if !had.is_some_and(|(had, is_partial)| *had == wanted || had.0 == wanted.0 && !is_partial)
        {
            self.wish(Wish::Complete(wanted.0.clone(), wanted.1.clone()));
            self.completing = Some((wanted, false));
        }
    }

    pub(super) fn offer(&mut self, kind: Completing, candidates: Vec<Candidate>, is_partial: bool) {
        if let Some((_, partial)) = self.completing.as_mut().filter(|((had, _), _)| *had == kind) {
            *partial = is_partial;
        }
        self.composer.offer(kind, candidates);
        self.ask_for_candidates();
    }
}

pub fn help(width: usize) -> Vec<Line> {
    let margin = Line::new(&" ".repeat(if width < 40 { 2 } else { 13 }), Style::PLAIN);
    let line = |(key, does)| Line::new(&format!("{key:13}"), Style::CYAN).with(does, Style::PLAIN);
    KEYS.into_iter().flat_map(|entry| line(entry).wrap(width, &margin)).collect()
}

/// A pasted page may begin with an image or a comment, and is too long to be seen before it runs.
fn only_looks_like_a_command(pasted: &str) -> bool {
    let is_long = pasted.trim_end().contains('\n') || pasted.len() > 1000;
    pasted.starts_with("![") || is_long && Order::parse(pasted).is_some()
}

/// A file that is dropped on a terminal comes as its path, quoted for a shell.
fn dropped_picture(pasted: &str) -> Option<String> {
    let pasted =
        Some(pasted.trim()).filter(|text| text.len() < 4096 && !text.contains(['\n', '"']))?;
    let words = shlex::split(pasted).filter(|words| words.len() == 1);
    let path = words.and_then(|mut words| words.pop()).unwrap_or(pasted.into());
    let file = Path::new(&path);
    (file.is_absolute() && is_media(file)).then(|| format!("@\"{path}\" "))
}
