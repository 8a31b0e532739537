//! Attends to approvals on the terminal, one question at a time.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::pin::pin;

use futures::future::{Either, select};
use harness_sdk::prelude::*;
use harness_seams::approval::{Approval, Choice, Pending, Submission};
use harness_seams::scope::ScopeExt;
use harness_seams::tools::{Explainer, Explainers, Explanation};
use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};

use crate::question;
use crate::terminal::{read_more, tell};

pub struct Desk {
    cx: Context,
    /// Absent if nobody is there to ask.
    attendance: Option<Stream<Vec<Pending>>>,
    /// More may wait than the last question.
    is_busy: bool,
    /// Those that could not be asked here. Another front end may still hold them.
    passed: HashSet<String>,
}

impl Desk {
    /// For the session of `cx`. Cancelling that withdraws a question.
    pub async fn open(cx: Context) -> Self {
        let mut desk = Self { cx, attendance: None, is_busy: false, passed: HashSet::new() };
        if io::stderr().is_terminal() {
            desk.attend().await;
        }
        desk
    }

    /// Resolves when there may be something to ask. Dropping it loses nothing.
    pub async fn called(&mut self) {
        while !self.is_busy {
            self.is_busy = !self.next_list().await.is_empty();
        }
    }

    /// Puts the oldest question, and submits the answer.
    pub async fn serve(&mut self) {
        let approval = self.cx.service::<Approval>();
        // Read anew, since the last answer may have settled others.
        let all = approval.pending(()).await.unwrap_or_default();
        let first = all.into_iter().find(|pending| !self.passed.contains(&pending.id));
        let Some(pending) = first.filter(|_| !self.cx.is_cancelled()) else {
            self.is_busy = false;
            return;
        };
        let id = pending.id.clone();
        match self.ask(pending).await {
            Ok(submission) => match approval.decide(submission).await {
                Ok(receipt) => tell(&question::confirm(&receipt)),
                Err(error) => tell(&format!("{error}\n")),
            },
            Err(error) if error.is(code::CANCELLED) => {}
            // Leaving denies what waits. The job may be in the foreground by the next question.
            Err(_) => {
                self.passed.insert(id);
                self.attendance = None;
                self.attend().await;
            }
        }
    }

    async fn attend(&mut self) {
        self.attendance = self.cx.service::<Approval>().attend(()).await.ok();
    }

    async fn next_list(&mut self) -> Vec<Pending> {
        while let Some(attendance) = &mut self.attendance {
            match attendance.next().await {
                Some(Ok(pending)) => return pending,
                _ => self.attendance = None,
            }
        }
        std::future::pending().await
    }

    async fn ask(&mut self, pending: Pending) -> Result<Submission> {
        let (cx, canceller) = self.cx.cancellable()?;
        let (asker, id) = (cx.clone(), pending.id.clone());
        let asking = cx.blocking(move || put(&asker, &pending));
        let gone = async { while self.next_list().await.iter().any(|each| each.id == id) {} };
        match select(asking, pin!(gone)).await {
            Either::Left((answer, _)) => answer,
            Either::Right(((), asking)) => {
                let is_interrupted = cx.is_cancelled();
                // The keyboard must not stay claimed.
                canceller.cancel();
                asking.await.inspect_err(|_| {
                    tell(if is_interrupted { "" } else { "that needs no answer any more\n" });
                })
            }
        }
    }
}

/// Tells `tools explain` whether this front end could ask.
pub fn explain(cx: &Context) -> Result<()> {
    let explain = cx.handler(async |_, _| {
        Ok(Explanation::new().asks(match keyboard() {
            Some(_) => "you are asked on this terminal",
            None => "it is denied, since there is no terminal to ask on",
        }))
    });
    cx.contribute::<Explainers>(&Explainer::new(explain)).map(drop)
}

fn put(cx: &Context, pending: &Pending) -> Result<Submission> {
    let keyboard = keyboard().ok_or_else(|| Error::failed("there is no terminal to ask on"))?;
    // What was typed before the question can't be an answer to it.
    let _ = tcflush(&keyboard, QueueSelector::IFlush);
    tell(&question::describe(pending, cx.scope().session()?));
    loop {
        tell(question::prompt(pending));
        let mut typed = Vec::new();
        while !typed.ends_with(b"\n") && !typed.ends_with(b"\r") {
            if !read_more(cx, keyboard.as_fd(), &mut typed).inspect_err(|_| tell("\n"))? {
                tell("\n");
                return Ok(Submission::new(&pending.id, Choice::Deny));
            }
        }
        match question::read_answer(pending, &String::from_utf8_lossy(&typed)) {
            Some(submission) => return Ok(submission),
            None => tell("No rule could stand for this call, so it can be allowed only once.\n"),
        }
    }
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
