//! What the plugin and its keeper say to each other. Both are built from this file.
//!
//! The plugin sends one byte that carries the descriptors, then a job's length, then the job.
//! The keeper answers with one report. A sandbox's warden gets a [`Confinement`] in the same way,
//! and then [`Request`]s.

#![allow(dead_code, reason = "each side uses one half")]

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

/// The leash, stdin, stdout and stderr. Closing the leash's other end stops the command.
pub const DESCRIPTORS: usize = 4;
/// Written to the leash: the time until [`RESUME`] does not count against the timeout.
pub const PAUSE: u8 = 0;
pub const RESUME: u8 = 1;

/// Puts the length before `body`.
fn frame(body: &[u8]) -> Vec<u8> {
    [&body.len().to_ne_bytes(), body].concat()
}

/// Reads a length, and then that much.
pub fn read_frame(mut source: impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; size_of::<usize>()];
    source.read_exact(&mut length)?;
    let mut body = vec![0; usize::from_ne_bytes(length)];
    source.read_exact(&mut body)?;
    Ok(body)
}

/// A program to run. No field may hold a NUL.
pub struct Job {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub folder: OsString,
    /// The whole environment.
    pub env: Vec<(OsString, OsString)>,
    pub timeout: Option<Duration>,
    /// If not, the keeper opens `/dev/null` itself: root could change the mode of the harness's.
    pub has_input: bool,
    /// Its input is a terminal, which is to be its controlling one.
    pub has_terminal: bool,
}

impl Job {
    /// The length, then fields that each end in a NUL.
    pub fn encode(&self) -> Vec<u8> {
        let timeout = self.timeout.map(|timeout| timeout.as_millis().to_string());
        let [has_input, has_terminal] =
            [self.has_input, self.has_terminal].map(|it| it.to_string());
        let count = self.args.len().to_string();
        let head =
            [timeout.unwrap_or_default(), has_input, has_terminal, count].map(OsString::from);
        let fields = head.iter().chain([&self.program, &self.folder]).chain(&self.args);
        let fields = fields.chain(self.env.iter().flat_map(|(name, value)| [name, value]));
        let mut body = Vec::new();
        for field in fields {
            body.extend(field.as_bytes());
            body.push(0);
        }
        frame(&body)
    }

    /// Reads what follows the length.
    pub fn decode(body: &[u8]) -> Option<Self> {
        let fields = body.strip_suffix(&[0])?.split(|byte| *byte == 0);
        let mut fields = fields.map(|field| OsStr::from_bytes(field).to_owned());
        let timeout = fields.next()?.to_str()?.parse().ok().map(Duration::from_millis);
        let has_input = fields.next()? == "true";
        let has_terminal = fields.next()? == "true";
        let count = fields.next()?.to_str()?.parse().ok()?;
        let (program, folder) = (fields.next()?, fields.next()?);
        let args = fields.by_ref().take(count).collect();
        let env = std::iter::from_fn(|| fields.next().zip(fields.next())).collect();
        Some(Self { program, args, folder, env, timeout, has_input, has_terminal })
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

/// What a warden does to itself before it starts a keeper. A Landlock ruleset may come with it.
#[derive(Default)]
pub struct Confinement {
    /// If there are any, it makes namespaces of its own, in which all but these are read-only.
    /// The last is the temp folder.
    pub isolated_folders: Vec<OsString>,
    /// Root keeps the right to open what belongs to other users, and no other.
    pub overrides_modes: bool,
    /// A seccomp program.
    pub filter: Vec<u8>,
    /// One that hands the making of TCP sockets to the warden. It may be empty.
    pub socket_filter: Vec<u8>,
}

impl Confinement {
    pub fn encode(&self) -> Vec<u8> {
        let folders = self.isolated_folders.iter().map(|folder| folder.as_bytes());
        let folders = folders.collect::<Vec<_>>().join(&0);
        let parts = [&folders, &self.filter, &self.socket_filter].map(|part| frame(part));
        [vec![self.overrides_modes.into()], parts.concat()].concat()
    }

    pub fn read(mut source: impl Read) -> io::Result<Self> {
        let mut overrides_modes = [0];
        source.read_exact(&mut overrides_modes)?;
        let folders = read_frame(&mut source)?;
        let folders = folders.split(|byte| *byte == 0).filter(|folder| !folder.is_empty());
        Ok(Self {
            isolated_folders: folders.map(|folder| OsStr::from_bytes(folder).into()).collect(),
            overrides_modes: overrides_modes != [0],
            filter: read_frame(&mut source)?,
            socket_filter: read_frame(&mut source)?,
        })
    }
}

/// What a warden can be asked for. It answers with a zero that carries a descriptor, or with an
/// `errno`.
#[derive(Clone, Copy)]
pub enum Request {
    /// The link to a new keeper.
    Keeper,
    /// An unconnected TCP socket.
    Socket4,
    Socket6,
    /// The kernel's table of TCP sockets.
    Table4,
    Table6,
    MountNamespace,
    /// The master side of a new pseudo-terminal, if the sandbox has its own.
    Terminal,
}

impl Request {
    pub fn decode(byte: u8) -> Option<Self> {
        use Request::*;
        let all = [Keeper, Socket4, Socket6, Table4, Table6, MountNamespace, Terminal];
        all.into_iter().find(|each| *each as u8 == byte)
    }
}

/// A mount that takes something away from a running sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Restriction {
    /// The folder can't be renamed or removed.
    Pin,
    /// Nothing at or below the path can be changed, but for other mounts there.
    Freeze,
    /// An empty folder, or a file that can't be opened, lies over the path.
    Cover,
    /// The device can be used, but its mode and owner can't be changed.
    Seal,
}

impl Restriction {
    /// The argument that names it to `keeper restrict`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pin => "pin",
            Self::Freeze => "freeze",
            Self::Cover => "cover",
            Self::Seal => "seal",
        }
    }

    pub fn named(name: &OsStr) -> Option<Self> {
        [Self::Pin, Self::Freeze, Self::Cover, Self::Seal].into_iter().find(|it| it.name() == name)
    }
}
