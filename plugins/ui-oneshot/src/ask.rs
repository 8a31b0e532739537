//! Approvals, asked on the terminal.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};

use futures::channel::{mpsc, oneshot};
use harness_sdk::prelude::*;
use harness_seams::approval::{Answer, ApprovalProvider, Question};
use harness_seams::tools::ToolUse;
use parking_lot::Mutex;
use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};

use crate::terminal::{read_more, tell};

const MAX_LINES_IN_VIEW: usize = 12;

pub type Queue = mpsc::UnboundedReceiver<Pending>;

/// Hands questions to the running command, which puts them one at a time between its output.
#[derive(Default)]
pub struct Desk(Mutex<Option<mpsc::UnboundedSender<Pending>>>);

impl Desk {
    pub fn open(&self) -> Queue {
        let (sender, queue) = mpsc::unbounded();
        *self.0.lock() = Some(sender);
        queue
    }
}

#[async_trait]
impl ApprovalProvider for Desk {
    async fn ask(&self, _: Context, question: Question) -> Result<Answer> {
        let (reply, answer) = oneshot::channel();
        if let Some(queue) = &*self.0.lock() {
            let _ = queue.unbounded_send(Pending { question, reply });
        } else {
            drop(reply);
        }
        answer.await.unwrap_or_else(|_| Ok(nobody()))
    }
}

pub struct Pending {
    question: Question,
    reply: oneshot::Sender<Result<Answer>>,
}

impl Pending {
    pub async fn settle(mut self, cx: &Context) {
        let Ok((cx, canceller)) = cx.cancellable() else { return };
        let (asker, question) = (cx.clone(), self.question);
        let asking = cx.blocking(move || put(&asker, &question));
        // If the caller gives up, the keyboard must not stay claimed.
        let answer = match futures::future::select(asking, self.reply.cancellation()).await {
            futures::future::Either::Left((answer, _)) => answer,
            futures::future::Either::Right((_, asking)) => {
                canceller.cancel();
                asking.await
            }
        };
        let _ = self.reply.send(answer);
    }
}

fn nobody() -> Answer {
    Answer::new(false).reason("it needs approval, and there is no terminal to ask on (`--approval allow` runs such calls)")
}

fn put(cx: &Context, question: &Question) -> Result<Answer> {
    let Some(keyboard) = keyboard() else { return Ok(nobody()) };
    // What was typed before the question can't be an answer to it.
    let _ = tcflush(&keyboard, QueueSelector::IFlush);
    tell(&format!(
        "{} needs approval: {}\n{}",
        question.call.name,
        question.reason,
        arguments(&question.call)
    ));
    tell(&reminder(&question.call));
    tell("Allow? [y/N, or say why not] ");
    let mut typed = Vec::new();
    while !typed.ends_with(b"\n") && !typed.ends_with(b"\r") {
        if !read_more(cx, keyboard.as_fd(), &mut typed).inspect_err(|_| tell("\n"))? {
            tell("\n");
            return Ok(Answer::new(false));
        }
    }
    let typed = String::from_utf8_lossy(&typed);
    Ok(match typed.trim().to_lowercase().as_str() {
        "y" | "yes" => Answer::new(true),
        "" | "n" | "no" => Answer::new(false),
        _ => Answer::new(false).reason(format!("the user refused it, and said: {}", typed.trim())),
    })
}

/// The terminal, if the user can both see the question and type the answer.
fn keyboard() -> Option<OwnedFd> {
    if !io::stderr().is_terminal() {
        return None;
    }
    let stdin = io::stdin();
    let keyboard = if stdin.is_terminal() {
        stdin.as_fd().try_clone_to_owned()
    } else {
        File::open("/dev/tty").map(Into::into)
    };
    // Reading would stop a background job.
    keyboard.ok().filter(|keyboard| {
        tcgetpgrp(keyboard).ok().is_none_or(|group| group == rustix::process::getpgrp())
    })
}

/// Every argument in full. Each line is marked, so that none can pass for ours.
fn arguments(call: &ToolUse) -> String {
    let mut shown = String::new();
    for (name, value) in call.arguments.as_object().into_iter().flatten() {
        let text = match value.as_str() {
            Some(text) if *name == call.subject => text.into(),
            _ => format!("{name}: {value}"),
        };
        shown.extend(text.split('\n').map(|line| format!("  | {line}\n")));
    }
    shown
}

/// The start of a long call may have scrolled out of sight by the time of the question.
fn reminder(call: &ToolUse) -> String {
    let shown = arguments(call);
    let (lines, characters) = (shown.lines().count(), shown.chars().count());
    if lines <= MAX_LINES_IN_VIEW && characters <= MAX_LINES_IN_VIEW * 80 {
        return String::new();
    }
    let words = shown.split_whitespace().filter(|word| *word != "|");
    let start: String = words.flat_map(|word| word.chars().chain([' '])).take(120).collect();
    format!(
        "That is {lines} lines and {characters} characters; scroll up for all of it. It begins: {start}\n"
    )
}
