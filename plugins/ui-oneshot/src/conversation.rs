//! A turn for each line that is typed or piped in, all in one session.

use std::io::{self, IsTerminal};

use harness_sdk::command::Invocation;
use harness_sdk::prelude::*;
use harness_seams::agent::Outcome;

use crate::attach;
use crate::input::Lines;
use crate::reload::Reloader;
use crate::run::{INTERRUPTED, Run};
use crate::screen::Screen;
use crate::seat::{self, Seat};
use crate::terminal::{aside, tell};

struct Conversation<'a> {
    run: &'a Run,
    /// Absent until there is something to log.
    seat: Option<Seat>,
    /// Its files go with the first line.
    attaching: Option<&'a Invocation>,
    lines: Lines,
    is_typed: bool,
}

pub fn is_wanted(invocation: &Invocation) -> bool {
    invocation.flags.contains_key("lines")
        || invocation.arguments.is_empty() && io::stdin().is_terminal()
}

pub async fn hold(run: &Run) -> Result<u8> {
    let (attaching, is_typed) = (Some(&run.invocation), io::stdin().is_terminal());
    let mut talk = Conversation { run, seat: None, attaching, lines: Lines::default(), is_typed };
    let status = talk.go_on().await;
    let Some(seat) = talk.seat else { return status };
    match seat.close(&run.cx).await {
        // A swap has closed it already.
        Err(error) if !error.is(code::NOT_FOUND) => Err(error),
        _ => status,
    }
}

impl Conversation<'_> {
    /// A person has seen each failure. A script gets the status of the last one.
    async fn go_on(&mut self) -> Result<u8> {
        let run = self.run;
        if let Err(error) = self.resume().await {
            return run.conclude(run.screen(), Err(error), false).await;
        }
        if self.is_typed {
            aside("Each line is a turn. Ctrl-D ends the conversation.");
        }
        let mut given = Some(run.invocation.arguments.join(" "));
        let (mut reloader, mut failure) = (Reloader::default(), 0);
        while !run.cx.is_cancelled() {
            let line = match given.take() {
                Some(words) => words,
                None => match self.read().await {
                    Ok(Some(line)) => line,
                    Ok(None) => return Ok(if self.is_typed { 0 } else { failure }),
                    Err(_) if run.cx.is_cancelled() => break,
                    Err(error) => return run.conclude(run.screen(), Err(error), false).await,
                },
            };
            if line.trim().is_empty() {
                continue;
            }
            reloader.reload(&run.cx).await;
            let screen = run.screen();
            let ended = self.turn(line, &screen).await;
            let status = run.conclude(screen, ended, true).await?;
            failure = if status == 0 { failure } else { status };
        }
        Ok(INTERRUPTED)
    }

    /// A session that can't be continued is refused before anything is typed.
    async fn resume(&mut self) -> Result<()> {
        let cx = seat::in_workspace(&self.run.cx).await?;
        if let Some(id) = seat::earlier_session(&cx, &self.run.invocation).await? {
            self.seat = Some(Seat::open(&cx, Some(id)).await?);
        }
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<String>> {
        if self.is_typed {
            tell("you> ");
        }
        let line = self.lines.next(&self.run.cx).await;
        if self.is_typed && !matches!(line, Ok(Some(_))) {
            tell("\n");
        }
        line
    }

    async fn turn(&mut self, line: String, screen: &Screen) -> Result<(String, Outcome)> {
        let cx = seat::in_workspace(&self.run.cx).await?;
        let nothing = Invocation::new();
        let attaching = self.attaching.take().unwrap_or(&nothing);
        let message = attach::message(&cx, attaching, Some(line)).await?;
        let seat = match &mut self.seat {
            Some(seat) => seat.renew(&cx).await.map(|()| seat)?,
            none => none.insert(Seat::open(&cx, None).await?),
        };
        let outcome = seat.turn(&cx, message, screen).await?;
        Ok((seat.id().into(), outcome))
    }
}
