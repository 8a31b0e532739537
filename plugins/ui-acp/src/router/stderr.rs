//! What a folder's process prints. An editor hides our standard error in a log, so warnings, such
//! as that the folder's config is not trusted, are told in its sessions too.

use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};

use harness_sdk::prelude::*;
use parking_lot::Mutex;

use crate::outlet::Outlet;

const WARNING: &str = "warning: ";
const ERROR: &str = "error: ";
const MAX_MESSAGE_BYTES: u64 = 16 << 10;
const MAX_EARLY_WARNINGS: usize = 20;

#[derive(Default)]
pub struct Stderr(Mutex<Heard>);

#[derive(Default)]
struct Heard {
    /// The warnings of its start, which concern every session.
    early: Vec<String>,
    has_had_session: bool,
    last_error: Option<String>,
    sessions: Vec<Outlet>,
}

impl Stderr {
    /// Copies `pipe` to our own standard error, until it ends.
    pub fn follow(&self, pipe: PipeReader) {
        // A warning is written at once, so its lines come in one read. An error comes in pieces.
        let mut pipe = BufReader::with_capacity(1 << 16, pipe);
        let (mut line, mut message) = (Vec::new(), String::new());
        while pipe
            .by_ref()
            .take(MAX_MESSAGE_BYTES)
            .read_until(b'\n', &mut line)
            .is_ok_and(|it| it > 0)
        {
            let _ = io::stderr().write_all(&line);
            if !line.starts_with(b" ") || message.len() as u64 > MAX_MESSAGE_BYTES {
                message.clear();
            }
            message += &String::from_utf8_lossy(&std::mem::take(&mut line));
            if !pipe.buffer().starts_with(b" ") {
                self.hear(message.trim_end());
                if !message.starts_with(ERROR) {
                    message.clear();
                }
            }
        }
    }

    fn hear(&self, message: &str) {
        let mut heard = self.0.lock();
        if let Some(error) = message.strip_prefix(ERROR) {
            heard.last_error = Some(error.into());
        } else if let Some(warning) = message.strip_prefix(WARNING) {
            // Nothing says which of them it is about.
            let whose =
                if heard.sessions.len() > 1 { "in one of this folder's sessions: " } else { "" };
            heard.sessions.iter().for_each(|session| session.warn(&format!("{whose}{warning}")));
            if !heard.has_had_session && heard.early.len() < MAX_EARLY_WARNINGS {
                heard.early.push(warning.into());
            }
        }
    }

    /// Gives a session that has just opened the early warnings, and those to come.
    pub fn tell(&self, outlet: Outlet) {
        self.forget(&outlet.session.0);
        let mut heard = self.0.lock();
        // The person may have seen to them since.
        let when = if heard.has_had_session { "when this folder was opened: " } else { "" };
        heard.early.iter().for_each(|warning| outlet.warn(&format!("{when}{warning}")));
        heard.has_had_session = true;
        heard.sessions.push(outlet);
    }

    pub fn forget(&self, session: &str) {
        self.0.lock().sessions.retain(|outlet| *outlet.session.0 != *session);
    }

    pub fn last_error(&self) -> Option<Error> {
        self.0.lock().last_error.clone().map(Error::failed)
    }
}
