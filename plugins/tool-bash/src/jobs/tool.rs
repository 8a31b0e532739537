//! What the model can do with a job that has started: read, wait, type and stop.

use std::time::Duration;

use harness_sdk::prelude::*;
use harness_seams::artifacts::{Artifacts, Store};
use harness_seams::claim::Claim;
use harness_seams::tools::{Call, Output, Status};

use super::job::{Job, Stopper};
use super::typing::{self, INTERRUPT, Typed};
use super::wait::Wait;
use crate::capture::Capture;
use crate::excerpt::Excerpt;
use crate::{Bash, Config, report, sandbox};

pub const NAME: &str = "job";
/// How long an answer to typing is waited for, if the call doesn't say.
const ANSWER_S: f64 = 10.0;
/// How long `until` is waited for, if the call doesn't say.
const UNTIL_S: f64 = 60.0;

/// Read a background job's new output, or stop it. Without `id`, list jobs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Args {
    id: Option<u32>,
    /// First wait up to this long for its end, a prompt, or `until`.
    wait_s: Option<f64>,
    /// Text to wait for.
    until: Option<String>,
    #[serde(default)]
    stop: bool,
}

pub async fn job(call: Call<Bash>, args: Args) -> Result<Output> {
    let Bash { config, jobs } = call.config();
    let Some(id) = args.id.filter(|id| *id > 0) else {
        let all = super::list(&jobs.of(&call));
        return match args.stop {
            true => Err(Error::new(code::INVALID, "Nothing was stopped: give `id`.").remedy(all)),
            false => Ok(all.into()),
        };
    };
    let job = jobs.find(&call, id).await?;
    let _reading = job.readers.subscribe();
    if args.stop {
        job.stop(Stopper::Model).await;
    } else {
        let usual =
            if args.until.as_ref().is_some_and(|it| !it.is_empty()) { UNTIL_S } else { 0.0 };
        Wait::new(config.wait(args.wait_s.unwrap_or(usual)))
            .until(args.until)
            .on(&call, &job)
            .await;
    }
    read(&call, &job, Vec::new()).await
}

/// How to go on with a job that has just started.
pub fn manual(config: &Config, id: u32, has_terminal: bool) -> String {
    match (config.job_tool(), has_terminal) {
        (true, true) => {
            format!("To type, call bash with `job` {id}. The `{NAME}` tool reads and stops it.")
        }
        (true, false) => {
            format!("The `{NAME}` tool reads, awaits and stops it. You are told when it ends.")
        }
        (false, _) => format!(
            "To read it, call bash with `job` {id} and an empty `command`; `timeout_s` waits. \
             \\u0003 interrupts it. You are told when it ends."
        ),
    }
}

pub async fn claims(call: &Call<Bash>, id: u32, keys: &str) -> Result<Vec<Claim>> {
    let job = call.config().jobs.find(call, id).await?;
    Ok(judge(call, &job, keys).await?.0)
}

async fn judge(cx: &Context, job: &Job, keys: &str) -> Result<(Vec<Claim>, Typed)> {
    let (typed, has_keyboard) = {
        let state = job.state.lock();
        (state.typed.clone(), state.keyboard.is_some())
    };
    let refuse =
        |code, why: &str| Error::new(code, format!("Nothing was typed: job {} {why}.", job.id));
    if keys.is_empty() || !job.is_running() {
        return Ok((vec![typing::nothing(&job.claim)], typed));
    } else if keys.chars().any(|key| key != INTERRUPT) {
        if !has_keyboard {
            return Err(refuse(code::INVALID, "has no terminal")
                .remedy("Start it with `terminal`. For a new command, leave `job` out."));
        } else if typing::has_more_access(&job.cx.scope(), &cx.scope(), &job.claim) {
            return Err(refuse(code::DENIED, "was started with more access than is allowed now"));
        }
    }
    let (keys, started) = (keys.to_owned(), job.claim.clone());
    cx.blocking(move || typed.with(&keys, &started)).await
}

/// `bash` with `job`. With no keys it only reads, which serves a profile that has no `job` tool.
pub async fn type_in(
    call: &Call<Bash>,
    id: u32,
    keys: &str,
    wait_s: Option<f64>,
    mut notes: Vec<String>,
) -> Result<Output> {
    let Bash { config, jobs } = call.config();
    let job = jobs.find(call, id).await?;
    let _reading = job.readers.subscribe();
    if keys.is_empty() {
        Wait::new(config.wait(wait_s.unwrap_or(0.0))).on(call, &job).await;
    } else if !job.is_running() {
        notes.push("Nothing was typed.".into());
    } else if press(&job, keys, judge(call, &job, keys).await?.1)? {
        let wait = Wait::new(config.wait(wait_s.unwrap_or(ANSWER_S)));
        if wait_s.is_some() { wait } else { wait.answer() }.on(call, &job).await;
        let is_in_line = job.state.lock().unread.screen.as_ref().is_some_and(|it| !it.is_full());
        if is_in_line && !keys.contains(char::is_control) {
            notes.push("Enter was not pressed: that is \\n.".into());
        }
    } else {
        job.stop(Stopper::Model).await;
    }
    read(call, &job, notes).await
}

/// Says whether the job has a terminal to type on.
fn press(job: &Job, keys: &str, after: Typed) -> Result<bool> {
    let state = &mut *job.state.lock();
    let (Some(keyboard), Some(screen)) = (&mut state.keyboard, &state.unread.screen) else {
        return Ok(false);
    };
    keyboard.try_send(screen.encode(keys).into_bytes().into()).map_err(|_| {
        Error::failed(format!("Nothing was typed: job {} is not reading its input.", job.id))
    })?;
    state.typed = after;
    Ok(true)
}

/// The new output, then notes in brackets, of which the last says how the job stands.
pub async fn read(cx: &Context, job: &Job, given: Vec<String>) -> Result<Output> {
    let is_first = !std::mem::replace(&mut job.state.lock().was_read, true);
    let (capture, mut notes, end, is_end_new, was_stopped) = {
        let state = &mut *job.state.lock();
        let is_end_new = state.end.is_some() && !std::mem::replace(&mut state.is_end_seen, true);
        state.is_end_just_seen |= is_end_new;
        let notes = std::mem::take(&mut state.notes);
        (state.unread.take(), notes, state.end.clone(), is_end_new, state.stopper.is_some())
    };
    let Excerpt { text, partial } = Excerpt::of(&capture);
    job.state.lock().opening = if is_first { text.clone() } else { String::new() };
    if partial {
        notes.push(store(cx, &capture).await);
    }
    match end.as_ref().filter(|_| is_end_new) {
        Some(Ok(exit)) => {
            notes.extend(sandbox::notes(&cx.scope(), exit, &text));
            notes.extend(exit.left_running.then(|| {
                "It left processes running, which can't be read or stopped as a job. A job needs no `&`."
                    .into()
            }));
        }
        Some(Err(error)) => notes.push(error.to_string()),
        None => {}
    }
    notes.extend(given);
    // Not the job's standing now: it may have ended since, and then more output is unread.
    let standing = if end.is_some() { job.standing() } else { "running".into() };
    notes.push(format!("job {}: {standing}", job.id));
    let exit = end.as_ref().and_then(|end| end.as_ref().ok());
    let is_well = end.is_none() || exit.is_some_and(|exit| exit.succeeded() || was_stopped);
    let mut details = json!({"job": job.id, "summary": format!("job {}: {standing}", job.id)});
    if let Some(exit) = exit {
        details["exit_code"] = json!(exit.code);
    } else if end.is_none() {
        details["waiting"] = json!(true);
    }
    let text = if text.is_empty() { "[no new output]".into() } else { text };
    let status = if is_well { Status::Ok } else { Status::Error };
    Ok(Output::new(report::with_notes(text, &notes)).status(status).details(details))
}

async fn store(cx: &Context, capture: &Capture) -> String {
    if capture.overflowed() {
        return format!(
            "The output was cut; it had {} bytes. To keep it all, send a job's output through `tee FILE`.",
            capture.total()
        );
    }
    let content = cx.stream(futures::stream::iter(capture.pieces()).map(Ok));
    let stored = cx.service::<Artifacts>().store(Store::new(NAME, content)).await;
    report::storage(&stored, capture.total())
}

impl Config {
    fn wait(&self, seconds: f64) -> Duration {
        Duration::try_from_secs_f64(seconds.min(self.longest_s())).unwrap_or_default()
    }
}
