//! What the plugin and its keeper say to each other. Both are built from this file.
//!
//! The plugin sends one byte that carries the descriptors, then a job's length, then the job.
//! The keeper answers with one report.

#![allow(dead_code, reason = "each side uses one half")]

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

/// The leash, stdin, stdout and stderr. Closing the leash's other end stops the command.
pub const DESCRIPTORS: usize = 4;

/// A program to run. No field may hold a NUL.
pub struct Job {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub folder: OsString,
    /// Added to the keeper's own environment.
    pub env: Vec<(OsString, OsString)>,
    pub timeout: Option<Duration>,
}

impl Job {
    /// The length, then fields that each end in a NUL.
    pub fn encode(&self) -> Vec<u8> {
        let timeout = self.timeout.map(|timeout| timeout.as_millis().to_string());
        let numbers =
            [timeout.unwrap_or_default(), self.args.len().to_string()].map(OsString::from);
        let fields = numbers.iter().chain([&self.program, &self.folder]).chain(&self.args);
        let fields = fields.chain(self.env.iter().flat_map(|(name, value)| [name, value]));
        let length: usize = fields.clone().map(|field| field.len() + 1).sum();
        let mut bytes = length.to_ne_bytes().to_vec();
        for field in fields {
            bytes.extend(field.as_bytes());
            bytes.push(0);
        }
        bytes
    }

    /// Reads what follows the length.
    pub fn decode(body: &[u8]) -> Option<Self> {
        let fields = body.strip_suffix(&[0])?.split(|byte| *byte == 0);
        let mut fields = fields.map(|field| OsStr::from_bytes(field).to_owned());
        let timeout = fields.next()?.to_str()?.parse().ok().map(Duration::from_millis);
        let count = fields.next()?.to_str()?.parse().ok()?;
        let (program, folder) = (fields.next()?, fields.next()?);
        let args = fields.by_ref().take(count).collect();
        let env = std::iter::from_fn(|| fields.next().zip(fields.next())).collect();
        Some(Self { program, args, folder, env, timeout })
    }
}

/// How a job came to its end.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Exited,
    TimedOut,
    Stopped,
    NotStarted,
}

/// The answer to a job.
#[derive(Clone, Copy)]
pub struct Report {
    pub ending: Ending,
    /// The wait status, unless the shell could not be killed; or the `errno` of a failed start.
    pub status: Option<i32>,
    /// Processes remain, so this keeper takes no more jobs.
    pub busy: bool,
}

impl Report {
    pub const SIZE: usize = 7;

    pub fn encode(self) -> [u8; Self::SIZE] {
        let [a, b, c, d] = self.status.unwrap_or(0).to_ne_bytes();
        [self.ending as u8, self.busy.into(), self.status.is_some().into(), a, b, c, d]
    }

    pub fn decode([ending, busy, has_status, status @ ..]: [u8; Self::SIZE]) -> Option<Self> {
        let endings = [Ending::Exited, Ending::TimedOut, Ending::Stopped, Ending::NotStarted];
        Some(Self {
            ending: endings.into_iter().find(|each| *each as u8 == ending)?,
            status: (has_status != 0).then_some(i32::from_ne_bytes(status)),
            busy: busy != 0,
        })
    }
}
