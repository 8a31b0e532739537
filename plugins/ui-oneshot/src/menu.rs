//! Puts a plugin's question as a numbered list.

use std::os::fd::BorrowedFd;

use harness_front::approval::one_line;
use harness_sdk::prelude::*;
use harness_seams::questions::{Answer, Question};
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

use crate::terminal::{read_line, tell};

/// `None` if it was dismissed.
pub fn put(cx: &Context, keyboard: BorrowedFd<'_>, question: &Question) -> Result<Option<Answer>> {
    for text in [&question.detail, &question.diff, &question.text] {
        if !text.is_empty() {
            tell(&format!("{}\n", text.trim_end()));
        }
    }
    for (number, choice) in (1..).zip(&question.choices) {
        let line = format!("  {number}. {}  {}", choice.label, choice.detail);
        tell(&format!("{}\n", one_line(line.trim_end())));
    }
    loop {
        let typed = if question.secret {
            unechoed(keyboard, || read(cx, keyboard, question))
        } else {
            read(cx, keyboard, question)
        };
        let Some(typed) = typed?.filter(|typed| !typed.is_empty()) else { return Ok(None) };
        if let Some(chosen) = numbers(question, &typed) {
            return Ok(Some(Answer::new().chosen(chosen)));
        }
        if question.open || question.choices.is_empty() {
            return Ok(Some(Answer::new().text(typed)));
        }
    }
}

fn read(cx: &Context, keyboard: BorrowedFd<'_>, question: &Question) -> Result<Option<String>> {
    let numbers = if question.multiple { "Numbers" } else { "A number" };
    tell(&match (question.choices.len(), question.open) {
        (0, _) => "Answer: ".into(),
        (count, false) => format!("{numbers} from 1 to {count}: "),
        (count, true) => format!("{numbers} from 1 to {count}, or your own answer: "),
    });
    read_line(cx, keyboard)
}

/// The indexes that `typed` names, if it is nothing but a fit choice.
fn numbers(question: &Question, typed: &str) -> Option<Vec<usize>> {
    let index = |word: &str| {
        word.parse::<usize>().ok()?.checked_sub(1).filter(|index| *index < question.choices.len())
    };
    let words = typed.split([' ', ',']).filter(|word| !word.is_empty());
    let mut chosen = words.map(index).collect::<Option<Vec<_>>>()?;
    chosen.sort_unstable();
    chosen.dedup();
    (chosen.len() == 1 || question.multiple && !chosen.is_empty()).then_some(chosen)
}

fn unechoed<T>(keyboard: BorrowedFd<'_>, read: impl FnOnce() -> Result<T>) -> Result<T> {
    let before = tcgetattr(keyboard)?;
    let mut silent = before.clone();
    silent.local_modes = (silent.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
    tcsetattr(keyboard, OptionalActions::Now, &silent)?;
    let typed = read();
    tcsetattr(keyboard, OptionalActions::Now, &before)?;
    typed
}
