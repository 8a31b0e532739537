//! A call that a program makes, such as a workflow. It brings variables, and takes the output as data.

use std::collections::BTreeMap;

use futures::future::{BoxFuture, Either, select};
use harness_sdk::prelude::*;
use harness_seams::shell::Event;

use crate::collect::Collected;

const MAX_OUTPUT_BYTES: usize = 4 << 20;
/// Of each stream of a command that failed.
const TAIL_BYTES: usize = 8_000;
/// Of a value, in the claim.
const CLAIMED_BYTES: usize = 1_000;

/// A script that would do the same, for the rules and the person: `PATH` can change what an allowed
/// command does. It is never run.
pub fn equivalent(variables: &BTreeMap<String, String>, script: &str) -> String {
    let exports = variables.iter().map(|(name, value)| {
        let start = &value[..value.floor_char_boundary(CLAIMED_BYTES)];
        let cut = if start.len() < value.len() { "…" } else { "" };
        format!("export {name}='{}{cut}'\n", start.replace('\'', r"'\''"))
    });
    exports.chain([script.into()]).collect()
}

/// With success the text is all of the standard output. Otherwise it has the ends of both streams.
pub async fn collect(
    mut events: Stream<Event>,
    mut overdue: BoxFuture<'static, Error>,
) -> Result<Collected> {
    let (mut output, mut errors, mut total) = (Vec::new(), Vec::new(), 0);
    let exit = loop {
        let event = match select(&mut overdue, events.next()).await {
            Either::Left((overdue, _)) => return Err(overdue),
            Either::Right((event, _)) => event.transpose()?,
        };
        match event {
            Some(Event::Output { bytes }) => {
                total += bytes.len();
                keep_end(&mut output, &bytes, MAX_OUTPUT_BYTES);
            }
            Some(Event::Stderr { bytes }) => keep_end(&mut errors, &bytes, TAIL_BYTES),
            Some(Event::Exit(exit)) => break exit,
            Some(_) => {}
            None => {
                return Err(Error::new(
                    code::UNKNOWN_OUTCOME,
                    "the shell did not say how it ended",
                ));
            }
        }
    };
    if !exit.succeeded() {
        output.drain(..output.len().saturating_sub(TAIL_BYTES));
        output.extend(&errors[errors.len().saturating_sub(TAIL_BYTES)..]);
    } else if total > MAX_OUTPUT_BYTES {
        let cause =
            format!("the command printed {total} bytes, and {MAX_OUTPUT_BYTES} is the most");
        return Err(
            Error::failed(cause).remedy("have it write a file, and pass that file's name on")
        );
    }
    if exit.succeeded() && std::str::from_utf8(&output).is_err() {
        return Err(Error::failed("the command's output is not UTF-8")
            .remedy("convert it, as with `iconv` or `base64`"));
    }
    let text = String::from_utf8_lossy(&output).trim_end_matches(['\n', '\r']).into();
    Ok(Collected { text, bytes: total as u64, stored: None, exit: Ok(exit) })
}

fn keep_end(kept: &mut Vec<u8>, more: &[u8], most: usize) {
    kept.extend(more);
    // Not at each piece, which would move all that is kept.
    if kept.len() > 2 * most {
        kept.drain(..kept.len() - most);
    }
}
