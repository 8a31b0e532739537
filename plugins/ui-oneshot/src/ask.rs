//! Attends to approvals and questions on the terminal, one at a time.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::pin::pin;

use futures::channel::mpsc;
use futures::future::{Either, select};
use harness_front::approval::confirm;
use harness_front::asking::{Asked, Presence};
use harness_sdk::prelude::*;
use harness_seams::approval::{Approval, Choice, Pending, Submission};
use harness_seams::scope::ScopeExt;
use harness_seams::tools::{Explainer, Explainers, Explanation};
use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};

use crate::terminal::{read_line, tell};
use crate::{menu, question};

pub struct Desk {
    cx: Context,
    /// Absent if nobody is there to ask.
    attendance: Option<Stream<Vec<Pending>>>,
    /// More may wait than the last question.
    is_busy: bool,
    /// Those that could not be asked here. Another front end may still hold them.
    passed: HashSet<String>,
    questions: mpsc::UnboundedReceiver<Asked>,
    _presence: Option<Presence>,
}

impl Desk {
    /// For the session of `cx`. Cancelling that withdraws a question.
    pub async fn open(cx: Context) -> Result<Self> {
        let (sender, questions) = mpsc::unbounded();
        let _presence = keyboard().map(|_| Presence::new(&cx, sender)).transpose()?;
        let passed = HashSet::new();
        let mut desk = Self { cx, attendance: None, is_busy: false, passed, questions, _presence };
        if io::stderr().is_terminal() {
            desk.attend().await;
        }
        Ok(desk)
    }

    /// Resolves with a question, or when an approval may wait. Dropping it loses nothing.
    pub async fn called(&mut self) -> Option<Asked> {
        while !self.is_busy {
            let asked = self.questions.by_ref().chain(futures::stream::pending()).into_future();
            match select(asked, pin!(next_list(&mut self.attendance))).await {
                Either::Left(((asked, _), _)) => return asked,
                Either::Right((pending, _)) => self.is_busy = !pending.is_empty(),
            }
        }
        None
    }

    /// Puts what [`called`](Self::called) gave.
    pub async fn serve(&mut self, asked: Option<Asked>) {
        let Some(Asked { question, mut answer }) = asked else { return self.approve().await };
        let asking = on_keyboard(&self.cx, answer.cancellation(), move |cx, keyboard| {
            menu::put(cx, keyboard.as_fd(), &question)
        });
        if let Ok(Some(given)) = asking.await {
            let _ = answer.send(given);
        }
    }

    /// Puts the oldest approval, and submits the answer.
    async fn approve(&mut self) {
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
                Ok(receipt) => tell(&confirm(&receipt)),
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

    async fn ask(&mut self, pending: Pending) -> Result<Submission> {
        let (id, attendance) = (pending.id.clone(), &mut self.attendance);
        let gone = async { while next_list(attendance).await.iter().any(|each| each.id == id) {} };
        on_keyboard(&self.cx, gone, move |cx, keyboard| put(cx, &keyboard, &pending)).await
    }
}

async fn next_list(attendance: &mut Option<Stream<Vec<Pending>>>) -> Vec<Pending> {
    while let Some(lists) = attendance {
        match lists.next().await {
            Some(Ok(pending)) => return pending,
            _ => *attendance = None,
        }
    }
    std::future::pending().await
}

/// Lets `put` read the keyboard, until the asker has `gone`.
async fn on_keyboard<T: Send + 'static>(
    cx: &Context,
    gone: impl Future<Output = ()>,
    put: impl FnOnce(&Context, OwnedFd) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (cx, canceller) = cx.cancellable()?;
    let asker = cx.clone();
    let asking = cx.blocking(move || {
        let keyboard = keyboard().ok_or_else(|| Error::failed("there is no terminal to ask on"))?;
        // What was typed before the question can't be an answer to it.
        let _ = tcflush(&keyboard, QueueSelector::IFlush);
        put(&asker, keyboard)
    });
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

fn put(cx: &Context, keyboard: &OwnedFd, pending: &Pending) -> Result<Submission> {
    tell(&question::describe(pending, cx.scope().session()?));
    loop {
        tell(question::prompt(pending));
        let Some(typed) = read_line(cx, keyboard.as_fd())? else {
            return Ok(Submission::new(&pending.id, Choice::Deny));
        };
        match question::read_answer(pending, &typed) {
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
