//! The result: the output, then notes in brackets, of which the last says how the command ended.

use harness_sdk::prelude::*;
use harness_seams::artifacts::Stored;
use harness_seams::shell::{Exit, Stop};
use harness_seams::tools::{Output, Status};

use crate::collect::Collected;

/// The time that a command was given, and the most that it could have been.
#[derive(Clone, Copy)]
pub struct Timeout {
    pub seconds: f64,
    pub most: f64,
}

/// For front ends and plugins.
#[derive(Serialize)]
struct Details<'a> {
    exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signal: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stopped: Option<Stop>,
    output_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    artifact: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    sandboxed: bool,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tampered: &'a [String],
}

pub fn write(collected: Collected, of_sandbox: Vec<String>, timeout: Timeout) -> Result<Output> {
    let Collected { text, bytes, stored, exit } = collected;
    let mut notes = Vec::from_iter(stored.as_ref().map(|stored| storage(stored, bytes)));
    notes.extend(of_sandbox);
    let exit = match exit.map_err(explain) {
        Ok(exit) => {
            notes.extend(ending(&exit, timeout));
            exit
        }
        Err(error) if bytes == 0 => return Err(error),
        Err(error) if error.is(code::CANCELLED) => {
            notes.push("The command was interrupted, and its outcome is unknown.".into());
            Exit::new().stopped(Stop::Cancel)
        }
        Err(error) => {
            notes.push(error.to_string());
            Exit::new()
        }
    };
    let status = match exit.stopped {
        Some(Stop::Cancel) => Status::Interrupted,
        _ if exit.succeeded() => Status::Ok,
        _ => Status::Error,
    };
    let details = serde_json::to_value(Details {
        exit_code: exit.code,
        summary: summary(&exit),
        signal: exit.signal.as_deref(),
        stopped: exit.stopped,
        output_bytes: bytes,
        artifact: stored.iter().flatten().next().map(|stored| stored.location.as_str()),
        sandboxed: exit.confined,
        tampered: &exit.tampered,
    })?;
    Ok(Output::new(with_notes(text, &notes)).status(status).details(details))
}

pub fn with_notes(text: String, notes: &[String]) -> String {
    let text = if text.is_empty() { "[no output]".into() } else { text };
    notes.iter().fold(text, |text, note| format!("{text}\n[{note}]"))
}

/// For the call's line on the screen, unless all went well.
fn summary(exit: &Exit) -> Option<String> {
    match (exit.stopped, exit.code, &exit.signal) {
        (Some(Stop::Timeout), ..) => Some("timed out".into()),
        (Some(_), ..) | (_, Some(0), _) => None,
        (_, Some(code), _) => Some(format!("exit {code}")),
        (_, None, signal) => signal.clone(),
    }
}

/// Says so if the shell was lost while the command may have been running, unless it has.
pub fn explain(error: Error) -> Error {
    if !error.is(code::UNKNOWN_OUTCOME) || error.message.contains("outcome unknown") {
        return error;
    }
    error
        .context("The command was cut off, outcome unknown")
        .remedy("check what it did, and whether any of it still runs, before you repeat it")
}

pub fn storage(stored: &Result<Stored>, bytes: u64) -> String {
    let narrow = "To see more, run it again with a filter, or send its output to a file.";
    let fate = match stored {
        Ok(Stored { location, size, capped: true, .. }) => {
            format!("The first {size} are saved for read_file at {location}")
        }
        Ok(Stored { location, .. }) => format!("All of it is saved for read_file at {location}"),
        Err(error) => format!("It could not be saved: {}. {narrow}", error.message),
    };
    // The space keeps the bracket from being read as part of the location.
    format!("The output was cut; it has {bytes} bytes. {fate} ")
}

fn ending(exit: &Exit, Timeout { seconds, most }: Timeout) -> Vec<String> {
    let fate = match exit.left_running {
        true => "but some of its processes could not be stopped",
        false => "and its processes were stopped",
    };
    let more_time = match seconds < most {
        true => format!("Raise `timeout_s` (up to {most}), or run"),
        false => "That is the most allowed: run".into(),
    };
    let cause = match exit.stopped {
        Some(Stop::Timeout) => Some(format!(
            "The command timed out after {seconds} s, {fate}. {more_time} it with `background`."
        )),
        Some(_) => Some(format!(
            "The command was interrupted, {fate}. It may have done part of its work: check before \
             running it again."
        )),
        None => exit.left_running.then(|| {
            "Processes are still running in the background. Their further output is not shown."
                .into()
        }),
    };
    cause.into_iter().chain([status(exit)]).collect()
}

pub fn status(exit: &Exit) -> String {
    match (exit.code, &exit.signal) {
        (Some(code), _) => format!("exit status {code}"),
        (None, Some(signal)) => format!("killed by signal {signal}"),
        (None, None) => "exit status unknown".into(),
    }
}
