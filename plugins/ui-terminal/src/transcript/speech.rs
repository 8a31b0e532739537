//! The model's reasoning and its answer, as they come.

use std::time::Instant;

use harness_front::said::{Advance, BROKE_OFF, Said};
use harness_seams::message::{Message, Part};
use harness_seams::session::events::AssistantDelta;
use harness_styled::{Line, Markdown, Style};

use super::page::{Block, Fold, Page};
use crate::status::{clock, indented};

/// How much of the newest reasoning is looked at for the one row that shows it.
const GLIMPSE_BYTES: usize = 1000;

#[derive(Default)]
pub struct Speech {
    /// When it began, and what it has come to.
    thought: Option<(Instant, String)>,
    has_thought: bool,
    markdown: Option<Markdown>,
    said: Said,
}

impl Speech {
    pub fn delta(&mut self, page: &mut Page, delta: &AssistantDelta) {
        if !delta.reasoning {
            return self.say(page, |said| said.delta(delta.offset, &delta.text));
        }
        let (_, thought) = self.thought.get_or_insert_with(|| (Instant::now(), String::new()));
        if delta.offset == 0 {
            thought.clear();
        }
        *thought += &delta.text;
    }

    pub fn message(&mut self, page: &mut Page, message: &Message) {
        let reasoning = String::from_iter(message.parts.iter().filter_map(|part| match part {
            Part::Reasoning(text) => Some(text.text.as_str()),
            _ => None,
        }));
        if self.thought.is_none() && !self.has_thought {
            fold_thought(page, "Thought".into(), reasoning);
        }
        self.say(page, |said| said.whole(&message.text()));
        self.close(page);
    }

    pub fn close(&mut self, page: &mut Page) {
        self.stop_thinking(page);
        if let Some(markdown) = std::mem::take(self).markdown {
            page.add(Block::Answer, markdown.finish());
            page.end_block();
        }
    }

    pub fn is_thinking(&self) -> bool {
        self.thought.is_some()
    }

    pub fn live(&mut self, width: usize) -> Vec<Line> {
        if let Some(markdown) = &mut self.markdown {
            markdown.set_width(width);
            return markdown.tail();
        }
        let Some((_, thought)) = &self.thought else { return Vec::new() };
        let newest =
            &thought[thought.ceil_char_boundary(thought.len().saturating_sub(GLIMPSE_BYTES))..];
        let line = Line::new(
            newest.trim_end().lines().last().unwrap_or(""),
            Style::DIM.and(Style::ITALIC),
        );
        let row = line.wrap(width.saturating_sub(2).max(1), &Line::default()).pop();
        Vec::from_iter(row.map(indented))
    }

    fn say(&mut self, page: &mut Page, advance: impl FnOnce(&mut Said) -> Advance<'_>) {
        let mut said = std::mem::take(&mut self.said);
        let new = match advance(&mut said) {
            Advance::More(new) => new,
            Advance::Anew(whole) => {
                self.close(page);
                page.note(BROKE_OFF, Style::DIM);
                whole
            }
        };
        if !new.is_empty() {
            self.stop_thinking(page);
            let markdown = self.markdown.get_or_insert_with(|| Markdown::new(page.width));
            markdown.set_width(page.width);
            page.add(Block::Answer, markdown.push(new));
        }
        self.said = said;
    }

    fn stop_thinking(&mut self, page: &mut Page) {
        if let Some((began, text)) = self.thought.take() {
            self.has_thought = true;
            let took = Some(began.elapsed()).filter(|took| took.as_secs() > 0);
            let took = took.map(|took| format!(" for {}", clock(took))).unwrap_or_default();
            fold_thought(page, format!("Thought{took}"), text);
        }
    }
}

fn fold_thought(page: &mut Page, title: String, text: String) {
    if text.trim().is_empty() {
        return;
    }
    let title = Line::new("∴ ", Style::DIM).with(&title, Style::DIM.and(Style::ITALIC));
    let hint = if page.unfolds { "" } else { " · ctrl+o to read" };
    page.add(Block::Activity, vec![title.clone().with(hint, Style::DIM).clip(page.width)]);
    page.fold(Fold { title, text, is_diff: false });
}
