//! Running commands in the execution world, which may be another machine.

use std::collections::BTreeMap;

use harness_sdk::prelude::*;

use crate::claim::Claim;
use crate::scope::Sandbox;

service! {
    /// Runs commands in the scope's workspace, under the scope's sandbox mode.
    pub struct Shell = "shell" version 1;
    pub trait ShellProvider {
        /// Describes the world that commands run in.
        fn info(()) -> Info;
        /// Starts a command. Fails with `denied` if the scope has no workspace or sandbox mode,
        /// or if the provider won't run commands under that mode.
        ///
        /// The timeout, a cancel and dropping the events each end every process that the command
        /// started. Otherwise, what it leaves in the background lasts until the provider stops.
        fn run(Run) -> Running;
    } optional {
        /// Lets the user reach this port of the session's sandbox until the session ends, and
        /// answers with the address to use. The scope must permit the port.
        fn open_port(u16) -> String;
    }
}

/// The [`Info::world`] of the machine that the harness runs on.
pub const LOCAL: &str = "local";

/// Something that a command did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// It wrote to stdout, or to stderr unless [`Run::split_stderr`] is set.
    Output {
        /// Raw bytes, which may end inside a line or a character.
        bytes: Blob,
    },
    /// It wrote to stderr, and [`Run::split_stderr`] is set.
    Stderr {
        /// Raw bytes, which may end inside a line or a character.
        bytes: Blob,
    },
    /// It ended. Nothing follows.
    Exit(Exit),
    /// An event of a later version, to be skipped.
    #[serde(other)]
    Unknown,
}

/// Why the provider ended a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// [`Run::timeout_ms`] passed.
    Timeout,
    /// The call was cancelled, or the provider is stopping.
    #[serde(other)]
    Cancel,
}

record! {
    /// The world that commands run in.
    #[derive(Clone, PartialEq)]
    pub struct Info {
        /// [`LOCAL`], or a name for another machine. Providers that act on the same files agree.
        world: String,
        /// The operating system, as Rust names it: `linux`, `macos`.
        os: String,
        /// The processor, as Rust names it: `x86_64`, `aarch64`.
        arch: String,
        /// The program that interprets commands.
        shell: String,
    } optional {
        /// The modes that the provider really enforces. Any other protects nothing.
        enforces: Vec<Sandbox>,
        /// What enforces them, such as `bubblewrap`. Empty if nothing does.
        sandbox: String,
        /// It stops changes to protected paths, and does not only report them.
        protects: bool,
        /// What that can't do here, or why there is none and how to get one; for people.
        sandbox_gaps: Vec<String>,
        /// The operating system's name and version, for people.
        os_version: String,
        /// The machine's name.
        hostname: String,
        /// How many processors a command can use.
        cpus: Option<u32>,
        /// It honours [`Run::terminal`].
        terminals: bool,
    }

    /// A command to run.
    pub struct Run {
        /// A script in the language of [`Info::shell`].
        command: String,
    } optional {
        /// Where it starts: absolute, or relative to the workspace, which is the default.
        folder: String,
        /// Variables to add to the provider's environment.
        env: BTreeMap<String, String>,
        /// How long it may run. The default is no limit.
        timeout_ms: Option<u64>,
        /// Its input, which is closed when the stream ends or fails. The default is none.
        stdin: Option<Stream<Blob>>,
        /// Gives stderr as [`Event::Stderr`], at the cost of its order relative to stdout.
        split_stderr: bool,
        /// Runs it outside the sandbox. The scope must permit this very command.
        unconfined: bool,
        /// Asked before the sandbox lets it reach a new host. An error refuses, and says why.
        ask: Option<Handler<Claim, ()>>,
        /// Gives it a pseudo-terminal of its own, on which `stdin` is typed. Otherwise it has none.
        terminal: Option<Window>,
    }

    /// The size of a terminal.
    #[derive(Clone, Copy, PartialEq)]
    pub struct Window {
        /// In characters.
        columns: u16,
        /// In lines.
        rows: u16,
    }

    /// A command that was accepted.
    pub struct Running {
        /// Its output and then [`Event::Exit`]; or an error, if it could not start or its outcome
        /// is unknown. A command whose output is not read has to wait.
        events: Stream<Event>,
    }

    /// How a command ended.
    #[derive(Clone, PartialEq)]
    pub struct Exit {} optional {
        /// Its exit status, if it exited.
        code: Option<i32>,
        /// The signal that killed it, such as `SIGKILL`. Numbers differ between systems.
        signal: Option<String>,
        /// Set if the provider ended it.
        stopped: Option<Stop>,
        /// Processes that it started are still running. Their output is discarded from now on.
        left_running: bool,
        /// It ran in a sandbox.
        confined: bool,
        /// What the sandbox is known to have refused it, a sentence each.
        blocked: Vec<String>,
        /// Protected paths that changed while it ran, because the sandbox could not stop that.
        tampered: Vec<String>,
        /// Ports that began to listen in the sandbox, where the user can't reach them yet.
        listening: Vec<u16>,
    }
}

impl Exit {
    /// Whether it exited by itself, with status 0.
    pub fn succeeded(&self) -> bool {
        self.code == Some(0) && self.stopped.is_none()
    }
}

/// Whether a shell of this name or path takes PowerShell's language, and not that of `sh`.
pub fn is_powershell(shell: &str) -> bool {
    let name = shell.rsplit('/').next().unwrap_or(shell);
    name.starts_with("pwsh") || name.starts_with("powershell")
}
